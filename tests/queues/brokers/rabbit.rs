//! `rabbitmq-server` with TLS and a password, and its own `epmd`. It is slow to start, so most tests share one.

use std::sync::{Arc, LazyLock};

use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};

use super::*;
use crate::support::{fresh_id, wait_for_some};

/// Debian's `/usr/sbin/rabbitmq-server` is a wrapper that changes the user and the folders.
const PROGRAMS: &str = "/usr/lib/rabbitmq/bin";

static SHARED: LazyLock<Arc<Node>> = LazyLock::new(|| Arc::new(Node::start()));

struct Node {
    server: Server,
    _epmd: Server,
    /// Plain for the test, TLS for the gateway, and Erlang's two.
    ports: [u16; 4],
    folder: TempDir,
}

fn launch(folder: &TempDir, [plain, secure, epmd, distribution]: [u16; 4]) -> Server {
    let home = folder.path().display();
    let config = format!(
        "listeners.tcp.1 = 127.0.0.1:{plain}\nlisteners.ssl.1 = 127.0.0.1:{secure}\n\
         ssl_options.cacertfile = {home}/ca.pem\nssl_options.certfile = {home}/server.pem\n\
         ssl_options.keyfile = {home}/server.pem\nssl_options.verify = verify_peer\n\
         ssl_options.fail_if_no_peer_cert = true\ndefault_user = deploy-bot\ndefault_pass = {PASSWORD}\n"
    );
    fs::write(folder.path().join("rabbitmq.conf"), config).unwrap();
    let env = [
        ("PATH", format!("{PROGRAMS}:{}", std::env::var("PATH").unwrap())),
        ("HOME", home.to_string()),
        ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
        ("ERL_EPMD_PORT", epmd.to_string()),
        // Without its busy waiting, and with every Erlang that it starts on loopback.
        (
            "ERL_FLAGS",
            "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}".into(),
        ),
        // With this the script becomes the server, so signals reach it.
        ("RUNNING_UNDER_SYSTEMD", "true".into()),
        ("RABBITMQ_NODENAME", "rabbit@localhost".into()),
        ("RABBITMQ_DIST_PORT", distribution.to_string()),
        ("RABBITMQ_CONFIG_FILE", format!("{home}/rabbitmq.conf")),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", format!("{home}/plugins")),
        ("RABBITMQ_MNESIA_BASE", format!("{home}/data")),
        ("RABBITMQ_LOG_BASE", format!("{home}/logs")),
    ];
    Server::start(folder.path(), secure, &["rabbitmq-server"], &env)
}

impl Node {
    fn start() -> Self {
        let (folder, ports) = (certified_folder(), [(); 4].map(|()| free_port()));
        let command = ["epmd", "-address", "127.0.0.1", "-port", &ports[2].to_string()];
        let epmd = Server::start(&TempDir::new().unwrap().keep(), ports[2], &command, &[]);
        Self { server: launch(&folder, ports), _epmd: epmd, ports, folder }
    }
}

pub struct Rabbit {
    node: Arc<Node>,
    pub queue: String,
}

impl Rabbit {
    fn on(node: Arc<Node>, arguments: &[(&str, &str)]) -> Self {
        let rabbit = Self { node, queue: fresh_id() };
        rabbit.declare(&rabbit.queue, arguments);
        rabbit
    }

    pub fn with(arguments: &[(&str, &str)]) -> Self {
        Self::on(SHARED.clone(), arguments)
    }

    fn channel(&self) -> Channel {
        let url = format!("amqp://deploy-bot:{PASSWORD}@127.0.0.1:{}", self.node.ports[0]);
        let connection = wait_for_some("RabbitMQ", || block_on(Connection::connect(&url, Default::default())).ok());
        block_on(connection.create_channel()).unwrap()
    }

    pub fn declare(&self, queue: &str, arguments: &[(&str, &str)]) {
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        block_on(self.channel().queue_declare(queue.into(), options, table(arguments))).unwrap();
    }

    pub fn refuse_dead_letters(&self) {
        let (queue, mut full) = (format!("{}.dead", self.queue), table(&[("x-overflow", "reject-publish")]));
        full.insert("x-max-length".into(), AMQPValue::LongInt(0));
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        block_on(self.channel().queue_declare(queue.as_str().into(), options, full)).unwrap();
    }

    /// The messages that no consumer has been given.
    pub fn ready(&self) -> u32 {
        self.look_at_queue(&self.channel()).message_count()
    }

    fn look_at_queue(&self, channel: &Channel) -> lapin::Queue {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        block_on(channel.queue_declare(self.queue.as_str().into(), options, table(&[]))).unwrap()
    }

    pub fn delete(&self) {
        block_on(self.channel().queue_delete(self.queue.as_str().into(), Default::default())).unwrap();
    }

    pub fn send<'a>(&self, messages: impl IntoIterator<Item = (BasicProperties, &'a [u8])>) {
        let channel = self.channel();
        block_on(async {
            channel.confirm_select(Default::default()).await?;
            let mut confirmations = Vec::new();
            for (properties, body) in messages {
                let (queue, persistent) = (self.queue.as_str().into(), properties.with_delivery_mode(2));
                confirmations
                    .push(channel.basic_publish("".into(), queue, Default::default(), body, persistent).await?);
            }
            futures_util::future::try_join_all(confirmations).await
        })
        .unwrap();
    }

    pub fn take_all(&self, queue: &str) -> Vec<Vec<u8>> {
        let channel = self.channel();
        let next = || block_on(channel.basic_get(queue.into(), BasicGetOptions { no_ack: true })).unwrap();
        std::iter::from_fn(next).map(|message| message.delivery.data).collect()
    }
}

pub fn table(pairs: &[(&str, &str)]) -> FieldTable {
    let mut table = FieldTable::default();
    pairs.iter().for_each(|(name, value)| _ = table.insert((*name).into(), AMQPValue::LongString((*value).into())));
    table
}

pub fn with_id(id: &str) -> BasicProperties {
    BasicProperties::default().with_message_id(id.into())
}

impl Broker for Rabbit {
    const IDENTITY: &str = "amqp user: deploy-bot";
    const HAS_TIMEOUT: bool = false;

    fn start() -> Self {
        Self::with(&[])
    }

    fn alone() -> Self {
        Self::on(Arc::new(Node::start()), &[])
    }

    fn stop(&mut self) {
        Arc::get_mut(&mut self.node).unwrap().server.stop();
    }

    fn resume(&mut self) {
        let node = Arc::get_mut(&mut self.node).unwrap();
        node.server = launch(&node.folder, node.ports);
    }

    fn url(&self) -> String {
        format!("amqps://deploy-bot:{PASSWORD}@127.0.0.1:{}/", self.node.ports[1])
    }

    fn settings(&self) -> String {
        format!("provider = 'amqp'\nqueue = '{}'", self.queue)
    }

    fn tls(&self) -> String {
        tls_settings(&self.node.folder)
    }

    fn publish(&self, bodies: &[Vec<u8>]) {
        self.send(bodies.iter().map(|body| (with_id(&fresh_id()), &body[..])));
    }

    fn unacknowledged(&self) -> usize {
        let channel = self.channel();
        // A consumer's messages are counted again once the broker has seen it go.
        wait_for_some("the consumer to go", || {
            let queue = self.look_at_queue(&channel);
            (queue.consumer_count() == 0).then_some(queue.message_count() as usize)
        })
    }

    fn dead_letters(&self) -> Vec<Vec<u8>> {
        self.take_all(&format!("{}.dead", self.queue))
    }
}
