//! `redis-server` with TLS and an ACL user that may do only what the docs list.

use ::redis::streams::{StreamInfoGroupsReply, StreamRangeReply};
use ::redis::{Client, Connection, FromRedisValue, cmd};

use super::*;

const ALLOWED: &str = "~jobs* &jobs +ping +select +xgroup +xinfo +xreadgroup +xpending +xclaim +xack +xadd \
    +lrange +lmove +blmove +lrem +rpush +subscribe";

pub const STREAM: u8 = 0;
pub const LIST: u8 = 1;
pub const CHANNEL: u8 = 2;

/// The key or channel is `jobs`.
pub struct Redis<const KIND: u8> {
    server: Server,
    /// Plain for the test, and TLS for the gateway.
    ports: [u16; 2],
    folder: TempDir,
}

fn launch(folder: &TempDir, [plain, secure]: [u16; 2]) -> Server {
    let config = format!(
        "bind 127.0.0.1\nport {plain}\ntls-port {secure}\ntls-cert-file server.pem\ntls-key-file server.pem\n\
         tls-ca-cert-file ca.pem\nsave 3600 1\nuser deploy-bot on >{PASSWORD} {ALLOWED}\n"
    );
    fs::write(folder.path().join("redis.conf"), config).unwrap();
    Server::start(folder.path(), plain, &["redis-server", "./redis.conf"], &[])
}

impl<const KIND: u8> Redis<KIND> {
    pub fn plain_url(&self) -> String {
        format!("redis://deploy-bot:{PASSWORD}@127.0.0.1:{}", self.ports[0])
    }

    pub fn connection(&self) -> Connection {
        Client::open(("127.0.0.1", self.ports[0])).unwrap().get_connection().unwrap()
    }

    /// Runs a command whose words are parted by spaces.
    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        let (name, arguments) = command.split_once(' ').unwrap();
        cmd(name).arg(arguments.split(' ').collect::<Vec<_>>()).query(&mut self.connection()).unwrap()
    }

    #[track_caller]
    pub fn run(&self, command: &str) {
        self.ask::<::redis::Value>(command);
    }
}

impl<const KIND: u8> Broker for Redis<KIND> {
    const IDENTITY: &str = "redis acl: deploy-bot";
    const HAS_IDS: bool = KIND == STREAM;
    const HAS_TIMEOUT: bool = KIND == STREAM;

    fn alone() -> Self {
        let (folder, ports) = (certified_folder(), [free_port(), free_port()]);
        Self { server: launch(&folder, ports), ports, folder }
    }

    fn stop(&mut self) {
        self.server.stop();
    }

    fn resume(&mut self) {
        self.server = launch(&self.folder, self.ports);
        wait_for("Redis to load its data", || cmd("PING").exec(&mut self.connection()).is_ok());
    }

    fn url(&self) -> String {
        format!("rediss://deploy-bot:{PASSWORD}@127.0.0.1:{}", self.ports[1])
    }

    fn settings(&self) -> String {
        let feed = ["stream = 'jobs'\nbody_field = 'body'", "list = 'jobs'", "channel = 'jobs'"][KIND as usize];
        format!("provider = 'redis'\n{feed}")
    }

    fn tls(&self) -> String {
        tls_settings(&self.folder)
    }

    fn publish(&self, bodies: &[Vec<u8>]) {
        let (name, rest) = [("XADD", &["*", "body"][..]), ("LPUSH", &[]), ("PUBLISH", &[])][KIND as usize];
        let mut connection = self.connection();
        bodies.iter().for_each(|body| cmd(name).arg("jobs").arg(rest).arg(body).exec(&mut connection).unwrap());
    }

    fn unacknowledged(&self) -> usize {
        if KIND == LIST {
            return self.ask::<usize>("LLEN jobs") + self.ask::<usize>("LLEN jobs:processing:hookledger-jobs");
        }
        let groups = self.ask::<StreamInfoGroupsReply>("XINFO GROUPS jobs").groups;
        let group = groups.iter().find(|group| group.name == "hookledger-jobs").unwrap();
        group.pending + self.ask::<StreamRangeReply>(&format!("XRANGE jobs ({} +", group.last_delivered_id)).ids.len()
    }

    fn dead_letters(&self) -> Vec<Vec<u8>> {
        if KIND != STREAM {
            return self.ask("LRANGE jobs:dead 0 -1");
        }
        self.ask::<StreamRangeReply>("XRANGE jobs:dead - +")
            .ids
            .iter()
            .map(|entry| entry.get("body").unwrap())
            .collect()
    }
}
