//! The hosts that a program may reach.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// `name`, `*.domain`, an IPv4 address or a bracketed IPv6 one, each with an optional `:port`. Without a port it
/// stands for 443 and 80. `*.domain` covers every name below the domain, but not the domain itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Host {
    pub(crate) name: String,
    pub(crate) port: Option<u16>,
}

impl Host {
    /// Whether this entry covers `port` of the host `name`.
    pub fn allows(&self, name: &str, port: u16) -> bool {
        let name = name.to_ascii_lowercase();
        let named = match self.name.strip_prefix('*') {
            Some(domain) => {
                is_name(&name) && name.ends_with(domain) && name.parse::<IpAddr>().is_err()
            }
            None => name == self.name,
        };
        named && self.ports().contains(&port)
    }

    pub(crate) fn ports(&self) -> Vec<u16> {
        self.port.map_or_else(|| vec![443, 80], |port| vec![port])
    }
}

fn is_name(text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

fn parse(text: &str) -> Option<Host> {
    let (name, port) = match text.rsplit_once(':') {
        Some((name, port)) if !text.ends_with(']') => {
            (name, Some(port.parse().ok().filter(|&port| port != 0)?))
        }
        _ => (text, None),
    };
    let name = match name.strip_prefix('[') {
        Some(address) => address.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?.to_string(),
        None => {
            is_name(name.strip_prefix("*.").unwrap_or(name)).then(|| name.to_ascii_lowercase())?
        }
    };
    Some(Host { name, port })
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).ok_or_else(|| {
            Error::Invalid(format!(
                "`{text}` is not a host: write it as api.example.com, *.example.com or 127.0.0.1:8000, with no scheme or path"
            ))
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]", self.name)
        } else {
            f.write_str(&self.name)
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for Host {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Host> for String {
    fn from(host: Host) -> Self {
        host.to_string()
    }
}
