//! `nats-server` with JetStream, TLS and a password. The stream `JOBS` is a work queue, which forgets what is settled.

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{self, Context, stream};
use async_nats::{ConnectOptions, HeaderMap};
use futures_util::StreamExt;

use super::*;

pub struct Nats {
    context: Context,
    server: Server,
    port: u16,
    folder: TempDir,
}

fn launch(folder: &TempDir, port: u16) -> (Server, Context) {
    let config = format!(
        "listen: 127.0.0.1:{port}\njetstream {{ store_dir: data }}\n\
         tls {{ cert_file: server.pem, key_file: server.pem, ca_file: ca.pem, verify: true, timeout: 60 }}\n\
         authorization {{ user: deploy-bot, password: '{PASSWORD}', timeout: 60 }}\n"
    );
    fs::write(folder.path().join("nats.conf"), config).unwrap();
    let server = Server::start(folder.path(), port, &["nats-server", "-c", "nats.conf"], &[]);
    let file = |name| folder.path().join(name);
    let options = ConnectOptions::with_user_and_password("deploy-bot".into(), PASSWORD.into())
        .add_root_certificates(file("ca.pem"))
        .add_client_certificate(file("client.pem"), file("client.pem"));
    let connecting = async { jetstream::new(options.connect(format!("tls://127.0.0.1:{port}")).await.unwrap()) };
    (server, block_on(connecting))
}

impl Nats {
    pub fn create_stream(&self) {
        let (name, subjects, retention) = ("JOBS".into(), vec!["jobs.>".into()], stream::RetentionPolicy::WorkQueue);
        block_on(self.context.create_stream(stream::Config { name, subjects, retention, ..Default::default() }))
            .unwrap();
    }

    pub fn delete_stream(&self) {
        block_on(self.context.delete_stream("JOBS")).unwrap();
    }

    pub fn delete_consumer(&self) {
        block_on(self.context.delete_consumer_from_stream("hookledger-jobs", "JOBS")).unwrap();
    }

    pub fn send(&self, subject: &'static str, headers: &[(&'static str, &str)], body: &[u8]) {
        let mut map = HeaderMap::new();
        headers.iter().for_each(|(name, value)| map.append(*name, *value));
        block_on(async { self.context.publish_with_headers(subject, map, body.to_vec().into()).await?.await }).unwrap();
    }
}

impl Broker for Nats {
    const IDENTITY: &str = "nats user: deploy-bot";

    fn alone() -> Self {
        let (folder, port) = (certified_folder(), free_port());
        let (server, context) = launch(&folder, port);
        let nats = Self { context, server, port, folder };
        nats.create_stream();
        nats
    }

    fn stop(&mut self) {
        self.server.stop();
    }

    fn resume(&mut self) {
        (self.server, self.context) = launch(&self.folder, self.port);
    }

    fn url(&self) -> String {
        format!("tls://deploy-bot:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    fn settings(&self) -> String {
        "provider = 'nats'\nstream = 'JOBS'".into()
    }

    fn tls(&self) -> String {
        tls_settings(&self.folder)
    }

    fn publish(&self, bodies: &[Vec<u8>]) {
        bodies.iter().for_each(|body| self.send("jobs.new", &[], body));
    }

    fn unacknowledged(&self) -> usize {
        block_on(self.context.get_stream("JOBS")).unwrap().cached_info().state.messages as usize
    }

    fn offers_a_message(&self) -> bool {
        block_on(async {
            let consumer: PullConsumer =
                self.context.get_consumer_from_stream("hookledger-jobs", "JOBS").await.unwrap();
            let pull = consumer.batch().max_messages(1).expires(std::time::Duration::from_millis(500));
            pull.messages().await.unwrap().next().await.is_some_and(|message| message.is_ok())
        })
    }

    fn dead_letters(&self) -> Vec<Vec<u8>> {
        let stream = block_on(self.context.get_stream("JOBS_dead")).unwrap();
        let sequences = 1..=stream.cached_info().state.messages;
        sequences.map(|sequence| block_on(stream.get_raw_message(sequence)).unwrap().payload.into()).collect()
    }
}
