//! Verifying, signing and describing each provider's webhooks
