//! The agent's side of a connection: one HTTP request, and one answer that is sent as it comes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};

const MOST_BYTES: u64 = 64 << 20;
/// Headers of one hop, or about a body that is written anew.
const OF_ONE_HOP: [&str; 11] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub struct Request {
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Request {
    /// Nothing, if it is broken or too long.
    pub fn read(mut client: &TcpStream) -> Option<Self> {
        let (mut from, mut head) = (BufReader::new(client.take(MOST_BYTES)), Vec::new());
        while !head.ends_with(b"\r\n\r\n") {
            from.read_until(b'\n', &mut head).ok().filter(|count| *count > 0)?;
        }
        let mut fields = [httparse::EMPTY_HEADER; 128];
        let mut parsed = httparse::Request::new(&mut fields);
        parsed.parse(&head).ok()?;
        let header = |header: &httparse::Header| {
            Some((
                header.name.parse::<HeaderName>().ok()?,
                HeaderValue::from_bytes(header.value).ok()?,
            ))
        };
        let mut headers: HeaderMap = parsed.headers.iter().map(header).collect::<Option<_>>()?;
        if headers.contains_key("expect") {
            client.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").ok()?;
        }
        let mut body = Vec::new();
        if headers.contains_key("transfer-encoding") {
            while read_chunk(&mut from, &mut body)? > 0 {}
        } else if let Some(length) = headers.get("content-length") {
            from.take(length.to_str().ok()?.parse().ok()?).read_to_end(&mut body).ok()?;
        }
        OF_ONE_HOP.iter().for_each(|name| drop(headers.remove(*name)));
        let (method, target) = (parsed.method?.parse().ok()?, parsed.path?.into());
        Some(Self { method, target, headers, body })
    }
}

fn read_chunk(from: &mut impl BufRead, body: &mut Vec<u8>) -> Option<u64> {
    let mut line = Vec::new();
    from.read_until(b'\n', &mut line).ok()?;
    let httparse::Status::Complete((_, size)) = httparse::parse_chunk_size(&line).ok()? else {
        return None;
    };
    from.take(size).read_to_end(body).ok()?;
    from.skip_until(b'\n').ok().map(|_| size)
}

pub fn has_left(client: &TcpStream) -> bool {
    let peeked = client.set_nonblocking(true).and_then(|()| client.peek(&mut [0]));
    client.set_nonblocking(false).is_err() || matches!(peeked, Ok(0))
}

/// The head of an answer whose body follows in chunks, so that one which breaks off shows as such.
pub fn head(status: StatusCode, headers: &HeaderMap) -> String {
    let passed = headers.iter().filter(|(name, _)| !OF_ONE_HOP.contains(&name.as_str()));
    let lines =
        passed.filter_map(|(name, value)| Some(format!("{name}: {}\r\n", value.to_str().ok()?)));
    let lines = String::from_iter(lines);
    format!("HTTP/1.1 {status}\r\n{lines}transfer-encoding: chunked\r\nconnection: close\r\n\r\n")
}

/// An empty one ends the body.
pub fn send_chunk(mut client: &TcpStream, text: &str) -> io::Result<()> {
    client.write_all(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes())
}

pub fn send_whole(mut client: &TcpStream, head: &str, body: &str) -> io::Result<()> {
    client.write_all(head.as_bytes())?;
    if !body.is_empty() {
        send_chunk(client, body)?;
    }
    send_chunk(client, "")
}
