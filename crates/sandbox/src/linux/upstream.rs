//! The proxy through which this machine itself reaches the network, if it has one.

use std::net::IpAddr;

use crate::{Error, Host};

pub struct Upstream {
    pub name: String,
    pub port: u16,
    /// A whole header line, or nothing.
    pub authorization: String,
    /// The entries of NO_PROXY.
    exceptions: Vec<String>,
}

fn variable(name: &str) -> Option<String> {
    [name.to_lowercase(), name.into()]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// The address that `name` stands for, if that is on the loopback.
pub fn loopback(name: &str) -> Option<IpAddr> {
    if name == "localhost" {
        Some([127, 0, 0, 1].into())
    } else {
        name.parse().ok().filter(IpAddr::is_loopback)
    }
}

impl Upstream {
    /// Reads HTTPS_PROXY or HTTP_PROXY.
    pub fn named_by(name: &str) -> Result<Option<Self>, Error> {
        let Some(url) = variable(name) else { return Ok(None) };
        let rest = url.strip_prefix("http://").unwrap_or(&url).trim_end_matches('/');
        let (user, address) =
            rest.rsplit_once('@').map_or((None, rest), |(user, address)| (Some(user), address));
        // The value may hold a password, so it is not repeated.
        let host = address.parse::<Host>().ok().filter(|_| !rest.contains("://")).ok_or_else(|| {
            Error::Invalid(format!("{name} must be of the form http://[user:password@]host:port for a sandbox to reach its allowed hosts"))
        })?;
        let authorization =
            user.map(|user| format!("Proxy-Authorization: Basic {}\r\n", base64(&unescape(user))));
        let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
        Ok(Some(Self {
            name: host.name,
            port: host.port.unwrap_or(80),
            authorization: authorization.unwrap_or_default(),
            exceptions: exceptions
                .split(',')
                .map(|entry| entry.trim().trim_start_matches("*.").trim_start_matches('.').into())
                .collect(),
        }))
    }

    pub fn serves(&self, name: &str, port: u16) -> bool {
        let is_excepted = |entry: &String| {
            let entry = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
            entry == "*"
                || name == entry
                || name.strip_suffix(entry).is_some_and(|rest| rest.ends_with('.'))
        };
        loopback(name).is_none() && !self.exceptions.iter().any(is_excepted)
    }
}

fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => bytes.extend("%".bytes().chain(piece.bytes())),
        }
    }
    bytes
}

fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let encode = |chunk: &[u8]| {
        let bits = chunk.iter().fold(0, |bits, &byte| bits << 8 | usize::from(byte))
            << (8 * (3 - chunk.len()));
        [0, 1, 2, 3].map(|place| {
            if place <= chunk.len() { DIGITS[bits >> (18 - 6 * place) & 63] as char } else { '=' }
        })
    };
    bytes.chunks(3).flat_map(encode).collect()
}
