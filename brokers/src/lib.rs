//! Readers of Redis, NATS, AMQP and SQS.
