//! What a program asks of the proxy.

use std::io::{self, BufRead, Read};

use crate::Host;

const MOST_HEAD_BYTES: u64 = 64 << 10;

/// Headers that concern only one hop, or that we write ourselves.
const REPLACED: [&str; 6] = [
    "host",
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "content-length",
];

pub struct Request {
    pub name: String,
    pub port: u16,
    /// Absent for CONNECT.
    pub plain: Option<Plain>,
}

pub struct Plain {
    method: String,
    authority: String,
    path: String,
    headers: Vec<u8>,
    /// Absent when the body comes in chunks.
    pub body_bytes: Option<u64>,
}

/// Reads up to the empty line that ends the head of a request or a response.
pub fn read_head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut head, mut from) = (Vec::new(), from.take(MOST_HEAD_BYTES));
    while !head.ends_with(b"\n\r\n")
        && !head.ends_with(b"\n\n")
        && from.read_until(b'\n', &mut head)? > 0
    {}
    Ok(head)
}

impl Request {
    pub fn parse(head: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(head).ok().filter(httparse::Status::is_complete)?;
        let (method, target) = (request.method?, request.path?);
        let host = |authority: &str| {
            authority.parse::<Host>().ok().filter(|host| !host.name.starts_with('*'))
        };
        if method == "CONNECT" {
            let Host { name, port } = host(target)?;
            return Some(Self { name, port: port?, plain: None });
        }
        let rest = target.strip_prefix("http://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let Host { name, port } = host(authority)?;

        let find = |name: &str| {
            request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))
        };
        let mut headers = Vec::new();
        let body_bytes = match (find("transfer-encoding"), find("content-length")) {
            (Some(_), _) => None,
            (None, None) => Some(0),
            (None, Some(length)) => {
                let length: u64 = str::from_utf8(length.value).ok()?.trim().parse().ok()?;
                headers.extend(format!("Content-Length: {length}\r\n").bytes());
                Some(length)
            }
        };
        for header in request
            .headers
            .iter()
            .filter(|header| !REPLACED.contains(&&*header.name.to_ascii_lowercase()))
        {
            headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
        let plain =
            Plain { method: method.into(), authority: authority.into(), path, headers, body_bytes };
        Some(Self { name, port: port.unwrap_or(80), plain: Some(plain) })
    }

    /// `host:port`.
    pub fn target(&self) -> String {
        Host { name: self.name.clone(), port: Some(self.port) }.to_string()
    }
}

impl Plain {
    /// The head to send on: to the server, or with its `authorization` to another proxy. It closes the connection, so
    /// that the client's next request is checked afresh.
    pub fn head(&self, authorization: Option<&str>) -> Vec<u8> {
        let Self { method, authority, path, headers, .. } = self;
        let origin = authorization.map(|_| format!("http://{authority}")).unwrap_or_default();
        let authorization = authorization.unwrap_or_default();
        let start = format!(
            "{method} {origin}{path} HTTP/1.1\r\nHost: {authority}\r\nConnection: close\r\n{authorization}"
        );
        [start.as_bytes(), headers, b"\r\n"].concat()
    }
}
