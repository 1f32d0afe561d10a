//! Stands between a program and its model's server, outside the sandbox.
//!
//! The program holds a dummy key that only this relay takes. The relay puts the real one in its
//! place, lets through what [`policy`] allows, waits out a busy server, and counts the tokens.
//! It shortens or refuses a reply that could pass a budget.

mod budget;
mod limit;
mod policy;
mod reply;
mod wire;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use datapalate_arena::{Clock, Tools};
use datapalate_hub::host::confined_client;
use datapalate_records::{Error, Quota};
use policy::Operation;
use rand::TryRng;
use rand::rngs::SysRng;
use reply::{Reply, blames_the_request};
use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde_json::{Value, json};
use wire::Request;

use super::listener::Counts;
use crate::allowance::{Allowance, LimitFault, Room};
use crate::keys::Server;
use crate::price::{BYTES_PER_TOKEN, Price};
use crate::request_failure::{LONGEST_WAIT, RequestFailure};

/// The key goes in no other, since a server may repeat any other to the agent.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
const MOST_NOTES: usize = 100;

/// Dropping it stops it.
pub struct Relay(Arc<Shared>);

struct Shared {
    server: Server,
    dummy: String,
    address: SocketAddr,
    client: Client,
    clock: Clock,
    /// What the budgets had left at the start.
    allowance: Allowance,
    most_replies: f64,
    seen: Mutex<Seen>,
}

/// What has passed through.
#[derive(Default)]
pub struct Seen {
    pub replies: u64,
    pub counts: Counts,
    /// For the trajectory, until they are taken.
    pub notes: Vec<String>,
    /// Why the last request for a reply got none.
    pub fault: Option<Fault>,
    /// The server has been down for longer than is worth waiting.
    pub has_given_up: bool,
    /// The budget that could not cover a request.
    pub exhausted: Option<Quota>,
    /// The models that have answered, since a CLI or a gateway may fall back on another.
    models: Vec<String>,
    /// Requests under way, and the most tokens in and out that they may take.
    reserved: [u64; 3],
    is_stopped: bool,
}

#[derive(Clone)]
pub enum Fault {
    Agents,
    Vendors(String),
}

impl Relay {
    pub fn start(server: Server, tools: &Tools, price: Option<Price>) -> Result<Self, Error> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let client =
            ClientBuilder::from(confined_client(&server.url)).timeout(LONGEST_WAIT).build();
        let client = client.map_err(|error| Error::Job(format!("the relay failed: {error}")))?;
        // It must not be guessed, since the machine's other users can reach the port.
        let mut random = [0; 16];
        SysRng.try_fill_bytes(&mut random).map_err(io::Error::other)?;
        let dummy = format!("dummy-{:032x}", u128::from_le_bytes(random));
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared {
            server,
            dummy,
            address,
            client,
            clock: tools.clock().clone(),
            allowance: Allowance::left(tools, price)?,
            most_replies: tools.left()?.of(Quota::Messages),
            seen: Mutex::default(),
        });
        let relay = Self(shared.clone());
        thread::Builder::new().spawn(move || {
            let clients = listener.incoming().take_while(|_| !shared.seen().is_stopped);
            for client in clients.flatten() {
                let shared = shared.clone();
                thread::Builder::new().spawn(move || shared.attend(&client)).ok();
            }
        })?;
        Ok(relay)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// What the program takes for the server's.
    pub fn base_url(&self) -> String {
        format!("http://{}{}", self.0.address, self.0.base_path())
    }

    pub fn dummy(&self) -> &str {
        &self.0.dummy
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.seen()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.seen().is_stopped = true;
        // Wakes the thread that waits for a connection.
        TcpStream::connect(self.0.address).ok();
    }
}

/// A request as the server gets it.
struct Forward {
    operation: Operation,
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Value>,
}

impl Forward {
    /// Written anew, so that the server reads just what was checked.
    fn text(&self) -> String {
        self.body.as_ref().map(Value::to_string).unwrap_or_default()
    }

    fn tokens(&self, bytes_per_token: usize) -> u64 {
        (self.text().len() / bytes_per_token) as u64
    }

    fn lower_limit(&mut self, most: u32) -> u32 {
        self.body.as_mut().map_or(most, |body| limit::lower(body, self.url.path(), most))
    }
}

impl Shared {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn base_path(&self) -> &str {
        self.server.url.path().trim_end_matches('/')
    }

    fn note(&self, text: String) {
        let notes = &mut self.seen().notes;
        if notes.len() < MOST_NOTES {
            notes.push(text);
        }
    }

    fn attend(&self, client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let request = Request::read(client);
        // A CLI also asks whether its server is there, and goes on whatever the answer.
        let is_post = request.as_ref().is_none_or(|request| request.method == Method::POST);
        let request =
            request.ok_or_else(|| "a request that is broken, or longer than 64 MiB".into());
        match request.and_then(|request| self.admit(request)) {
            Ok(mut forward) => match self.reserve(&mut forward) {
                Ok(held) => self.forward(forward, held.as_ref().and_then(|it| it.room), client),
                Err(quota) => self.refuse_for(quota, client),
            },
            Err(what) => {
                let message = format!("the relay refused {what}");
                if is_post {
                    self.seen().fault = Some(Fault::Agents);
                    self.note(message.clone());
                }
                decline(client, StatusCode::BAD_REQUEST, &message)
            }
        }
    }

    /// An error names what is refused.
    fn admit(&self, request: Request) -> Result<Forward, String> {
        let Request { method, target, mut headers, body } = request;
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let mut url = self.server.url.clone();
        url.set_path(path);
        let below = url.path().strip_prefix(self.base_path()).filter(|rest| rest.starts_with('/'));
        let operation = below.and_then(|below| policy::operation(&method, below));
        let operation = operation
            .ok_or_else(|| format!("{method} {path:.200}, which is no call of a model"))?;

        // Gemini also takes its key in the query.
        let (keys, rest): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("key="));
        url.set_query(Some(rest.join("&").as_str()).filter(|query| !query.is_empty()));
        let mut given =
            Vec::from_iter(keys.iter().map(|pair| ("x-goog-api-key", pair[4..].to_owned())));
        given.extend(
            KEY_HEADERS
                .into_iter()
                .filter_map(|name| Some((name, headers.remove(name)?.to_str().ok()?.to_owned()))),
        );
        if let Some(key) = &self.server.key {
            let with_dummy = given.iter().find(|(_, value)| value.ends_with(&self.dummy));
            let (name, _) =
                with_dummy.ok_or("a request without the key that the agent was given")?;
            let value =
                if *name == "authorization" { format!("Bearer {key}") } else { key.clone() };
            headers.insert(*name, value.parse().map_err(|_| "a key that cannot be a header")?);
        }

        if method != Method::POST {
            return Ok(Forward { operation, method, url, headers, body: None });
        }
        let body: Value = serde_json::from_slice(&body).map_err(|_| "a body that is not JSON")?;
        if let Some(what) = policy::hosted(&body) {
            return Err(format!("{what:.200}: the vendor may run and fetch nothing for an agent"));
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(Forward { operation, method, url, headers, body: Some(body) })
    }

    fn forward(
        &self,
        mut forward: Forward,
        mut room: Option<Room>,
        client: &TcpStream,
    ) -> io::Result<()> {
        let (sent_at, wants_reply) = (self.clock.seconds(), forward.operation == Operation::Reply);
        for tries in 1.. {
            let request = self.client.request(forward.method.clone(), forward.url.clone());
            let request = request.headers(forward.headers.clone()).body(forward.text());
            let (failure, answer) = match request.send() {
                Ok(answer) if answer.status().is_success() => {
                    return self.pass_on(answer, &forward, sent_at, client);
                }
                Ok(answer) => {
                    let (status, headers) = (answer.status(), answer.headers().clone());
                    let text = answer.text().unwrap_or_default();
                    (
                        RequestFailure::of_status(status, &headers, &text),
                        Some((status, headers, text)),
                    )
                }
                Err(error) => (RequestFailure::of_connection(&error.without_url()), None),
            };
            if let (Some(room), Some((StatusCode::BAD_REQUEST, _, text))) = (&mut room, &answer) {
                match LimitFault::of(room.tokens, text) {
                    Some(LimitFault::TooLow) => return self.refuse_for(room.quota, client),
                    Some(LimitFault::TooHigh(lower) | LimitFault::Crowding(lower)) => {
                        room.tokens = forward.lower_limit(lower);
                        continue;
                    }
                    None => {}
                }
            }
            if failure.is_transient {
                self.clock.turn_back_to(sent_at);
            }
            if wants_reply {
                let is_agents_fault = answer
                    .as_ref()
                    .is_some_and(|(status, _, text)| blames_the_request(status.as_u16(), text));
                let cause = failure.cause(&self.server);
                self.seen().fault =
                    Some(if is_agents_fault { Fault::Agents } else { Fault::Vendors(cause) });
            }
            let Some(wait) = failure.wait_after(tries) else {
                self.seen().has_given_up |= wants_reply && failure.is_transient;
                return match answer {
                    Some((status, headers, text)) => {
                        let head = self.server.scrub(&wire::head(status, &headers));
                        wire::send_whole(client, &head, &self.server.scrub(&text))
                    }
                    None => decline(client, StatusCode::BAD_GATEWAY, &failure.cause(&self.server)),
                };
            };
            self.note(failure.note(&self.server, wait));
            let _pause = self.clock.pause();
            thread::sleep(wait);
            if self.seen().is_stopped || wire::has_left(client) {
                break;
            }
        }
        Ok(())
    }

    fn pass_on(
        &self,
        answer: Response,
        forward: &Forward,
        sent_at: f64,
        mut client: &TcpStream,
    ) -> io::Result<()> {
        let is_reply = forward.operation == Operation::Reply;
        let head = self.server.scrub(&wire::head(answer.status(), answer.headers()));
        let sort = answer.headers().get(CONTENT_TYPE).and_then(|sort| sort.to_str().ok());
        let is_stream = sort.is_some_and(|sort| sort.contains("stream") || sort.contains("ndjson"));
        if is_reply {
            let mut seen = self.seen();
            (seen.replies, seen.fault) = (seen.replies + 1, None);
        }
        let (mut from, mut reply, mut guess) = (BufReader::new(answer), Reply::default(), 0);
        let mut passed = client.write_all(head.as_bytes());
        // To its end even if the agent has left, since a stream's tokens are told last.
        loop {
            let (mut piece, before) = (String::new(), reply.counts);
            match if is_stream {
                from.read_line(&mut piece)
            } else {
                from.read_to_string(&mut piece)
            } {
                Ok(0) => break,
                Ok(bytes) => guess += if is_stream { 1 } else { bytes / BYTES_PER_TOKEN },
                Err(error) => {
                    reply.error = Some(format!("the reply broke off: {error}"));
                    self.blame(&reply, is_reply, sent_at);
                    return Err(error);
                }
            }
            // Before the agent hears it, and perhaps ends.
            reply.read(&piece);
            self.count(std::array::from_fn(|at| reply.counts[at] - before[at]));
            self.blame(&reply, is_reply, sent_at);
            reply.model.take().into_iter().for_each(|model| self.note_model(model));
            passed = passed.and_then(|()| wire::send_chunk(client, &self.server.scrub(&piece)));
        }
        if is_reply && reply.error.is_none() && reply.counts == Counts::default() {
            self.note("the server gave no token counts, so these are estimates".into());
            self.count([forward.tokens(BYTES_PER_TOKEN), 0, guess as u64, 0]);
        }
        passed.and_then(|()| wire::send_chunk(client, ""))
    }

    fn note_model(&self, model: String) {
        let mut seen = self.seen();
        if !seen.models.contains(&model) && seen.models.len() < MOST_NOTES {
            seen.notes.push(format!("a reply came from the model {model:.100}"));
            seen.models.push(model);
        }
    }

    fn count(&self, more: Counts) {
        let totals = &mut self.seen().counts;
        *totals = std::array::from_fn(|at| totals[at].saturating_add(more[at]));
    }

    /// For a reply that began well and then failed.
    fn blame(&self, reply: &Reply, is_reply: bool, sent_at: f64) {
        let Some(error) = reply.error.as_ref().filter(|_| is_reply) else { return };
        self.seen().fault = Some(if blames_the_request(200, error) {
            Fault::Agents
        } else {
            self.clock.turn_back_to(sent_at);
            Fault::Vendors(RequestFailure::new(error, true).cause(&self.server))
        });
    }
}

/// In a form that each vendor's clients show.
fn decline(client: &TcpStream, status: StatusCode, message: &str) -> io::Result<()> {
    let error =
        json!({"type": "invalid_request_error", "code": status.as_u16(), "message": message});
    let headers =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let body = json!({"type": "error", "error": error}).to_string();
    wire::send_whole(client, &wire::head(status, &headers), &body)
}
