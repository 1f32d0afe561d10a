//! A server on the loopback that answers as a test tells it to, and keeps what it was sent.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tiny_http::{Header, Response};

#[derive(Clone, Debug)]
pub struct Sent {
    pub path: String,
    /// One a line.
    pub headers: String,
    pub body: Value,
}

/// A status, headers written as `name: value`, and a body.
pub type Answer = (u16, Vec<String>, String);

pub struct Vendor {
    pub url: String,
    /// The variable that holds its key.
    pub key_variable: String,
    sent: Arc<Mutex<Vec<Sent>>>,
}

impl Vendor {
    /// `answer` also gets the number of earlier requests.
    pub fn start(answer: impl Fn(&Sent, usize) -> Answer + Send + 'static) -> Self {
        let (server, sent) = (tiny_http::Server::http("127.0.0.1:0").unwrap(), Arc::default());
        let url = format!("http://{}", server.server_addr());
        let vendor = Self { key_variable: key_variable(&url), url, sent: Arc::clone(&sent) };
        std::thread::spawn(move || {
            for (mut request, count) in server.incoming_requests().zip(0..) {
                let received = Sent {
                    path: request.url().into(),
                    headers: request.headers().iter().map(|header| format!("{header}\n")).collect(),
                    body: serde_json::from_reader(request.as_reader()).unwrap_or_default(),
                };
                sent.lock().unwrap().push(received.clone());
                let (status, headers, body) = answer(&received, count);
                let headers = headers.iter().map(|header| header.parse::<Header>().unwrap());
                let reply = Response::from_string(body).with_status_code(status);
                request.respond(headers.fold(reply, Response::with_header)).ok();
            }
        });
        vendor
    }

    pub fn sent(&self) -> Vec<Sent> {
        self.sent.lock().unwrap().clone()
    }

    pub fn has_seen(&self, text: &str) -> bool {
        format!("{:?}", self.sent()).contains(text)
    }
}

/// Of an address on the loopback.
pub fn key_variable(url: &str) -> String {
    let port = url.rsplit(':').next().unwrap().split('/').next().unwrap();
    format!("DATAPALATE_127_0_0_1_{port}_KEY")
}

pub fn ok(body: Value) -> Answer {
    (200, vec!["content-type: application/json".into()], body.to_string())
}
