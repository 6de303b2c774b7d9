//! The MCP server, over both of its transports.

mod access;
mod official;
mod payloads;
mod tools;

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{ADMIN_TOKEN, Connection, Gateway, Reply};

const VERSION: &str = "2025-11-25";
const RECENT: &str = "hookledger://events/recent";

#[derive(Clone, Copy, Debug)]
enum Transport {
    Http,
    Standard,
}

#[derive(Clone, Copy)]
struct Agent<'a> {
    gateway: &'a Gateway,
    token: &'a str,
    transport: Transport,
}

fn agents<'a>(gateway: &'a Gateway, token: &'a str) -> [Agent<'a>; 2] {
    [Transport::Http, Transport::Standard].map(|transport| Agent { gateway, token, transport })
}

fn operator(gateway: &Gateway) -> Agent<'_> {
    agents(gateway, ADMIN_TOKEN)[0]
}

fn request(method: &str, parameters: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
}

/// `headers` are whole lines, and must include `Host`.
fn post(gateway: &Gateway, headers: &str, body: &str) -> Reply {
    let mut connection = Connection::open(gateway.admin).unwrap();
    let fixed = "Content-Type: application/json\r\nAccept: application/json, text/event-stream";
    let (version, length) = (format!("MCP-Protocol-Version: {VERSION}"), body.len());
    let head = format!("POST /mcp HTTP/1.1\r\n{headers}\r\n{fixed}\r\n{version}\r\nContent-Length: {length}");
    connection.write(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    connection.read_reply().unwrap()
}

impl Agent<'_> {
    /// The JSON-RPC response.
    #[track_caller]
    fn ask(self, method: &str, parameters: Value) -> Value {
        let request = request(method, parameters);
        match self.transport {
            Transport::Http => {
                let headers = format!("Host: {}\r\nAuthorization: Bearer {}", self.gateway.admin, self.token);
                post(self.gateway, &headers, &request.to_string()).expect(200).json()
            }
            Transport::Standard => self.converse(&request),
        }
    }

    /// A process of its own, which must print the two responses and nothing else, and end with its input.
    fn converse(self, question: &Value) -> Value {
        let mut command = self.gateway.command(&["mcp"]);
        command.env("HOOKLEDGER_ADMIN_TOKEN", self.token).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut input = process.stdin.take().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut read = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
        let hello =
            json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})).unwrap();
        assert_eq!(read()["result"]["serverInfo"]["name"], "hookledger");
        writeln!(input, "{}\n{question}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        let response = read();
        drop(input);
        assert!(process.wait().unwrap().success());
        assert!(lines.next().is_none());
        response
    }

    #[track_caller]
    fn result(self, tool: &str, arguments: Value, is_error: bool) -> Value {
        let response = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(response["result"]["isError"], is_error, "{tool} over {:?}: {response}", self.transport);
        response["result"].clone()
    }

    #[track_caller]
    fn call(self, tool: &str, arguments: Value) -> Value {
        self.result(tool, arguments, false)["structuredContent"].take()
    }

    #[track_caller]
    fn event(self, id: &str) -> Value {
        self.call("get_webhook_event", json!({"id": id}))
    }

    #[track_caller]
    fn assert_refused(self, tool: &str, arguments: Value, cause: &str) {
        let said = self.result(tool, arguments, true)["content"][0]["text"].take();
        assert!(said.as_str().unwrap().contains(cause), "{tool} over {:?}: {said}", self.transport);
    }

    #[track_caller]
    fn recent(self) -> Value {
        let response = self.ask("resources/read", json!({"uri": RECENT}));
        serde_json::from_str(response["result"]["contents"][0]["text"].as_str().unwrap()).unwrap()
    }
}
