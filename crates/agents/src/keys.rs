//! Vendors' keys: which server each belongs to, and how none of them gets to an agent.

use std::path::PathBuf;

use datapalate_hub::host::{key_in, key_variable};
use datapalate_records::Error;
use reqwest::Url;

/// A shorter value, such as `EMPTY`, stands in for a key, and would be found everywhere.
const SHORTEST_KEY: usize = 16;
/// Where the CLIs and Hugging Face keep a login, within HOME.
const LOGINS: [&str; 6] = [
    ".claude/.credentials.json",
    ".claude.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
];

pub struct Vendor {
    keys: &'static [&'static str],
    pub base_url: &'static str,
    /// Where its SDKs look for another address.
    pub base_url_variable: &'static str,
}

const VENDORS: [Vendor; 4] = [
    Vendor {
        keys: &["OPENAI_API_KEY", "CODEX_API_KEY"],
        base_url: "https://api.openai.com/v1",
        base_url_variable: "OPENAI_BASE_URL",
    },
    Vendor {
        keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        base_url: "https://api.anthropic.com",
        base_url_variable: "ANTHROPIC_BASE_URL",
    },
    Vendor {
        keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        base_url: "https://generativelanguage.googleapis.com",
        base_url_variable: "GOOGLE_GEMINI_BASE_URL",
    },
    Vendor {
        keys: &["HF_TOKEN"],
        base_url: "https://router.huggingface.co/v1",
        base_url_variable: "OPENAI_BASE_URL",
    },
];

impl Vendor {
    pub fn of(variable: &str) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| vendor.keys.contains(&variable))
    }
}

/// A model's server, with the key that belongs to it. One of the user's own may need none.
pub struct Server {
    pub url: Url,
    /// The variable that the key is in, or else should be.
    pub variable: String,
    pub key: Option<String>,
}

impl Server {
    /// `credentials` are the variables that an agent names for this address. Those that are known to
    /// belong to another are passed over.
    pub fn new(address: &str, credentials: &[String]) -> Result<Self, Error> {
        let url = plain_address(address)?;
        let host_variable = key_variable(&url);
        let belongs = |name: &&String| match Vendor::of(name) {
            Some(vendor) => Url::parse(vendor.base_url).is_ok_and(|it| it.origin() == url.origin()),
            None => !is_named_after_a_host(name) || **name == host_variable,
        };
        let wanted = Vec::from_iter(credentials.iter().filter(belongs).cloned());
        let found = wanted
            .iter()
            .chain([&host_variable])
            .find_map(|name| Some((name.clone(), key_in(name)?)));
        match found {
            Some((variable, key)) => Ok(Self { url, variable, key: Some(key) }),
            None if wanted.is_empty() => Ok(Self { url, variable: host_variable, key: None }),
            None => {
                Err(Error::Input(format!("{address} needs a key; set {}", wanted.join(" or "))))
            }
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        match self.key.as_ref().filter(|key| key.len() >= SHORTEST_KEY) {
            Some(key) => text.replace(key, "[redacted]"),
            None => text.into(),
        }
    }
}

/// It is recorded, and written into settings.
fn plain_address(text: &str) -> Result<Url, Error> {
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && !text.contains(|sign: char| "@?#\"'\\".contains(sign) || sign.is_whitespace())
    };
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::Input(
            "the base URL must be an address such as http://localhost:8000/v1, with no key in it"
                .into(),
        )
    })
}

fn is_named_after_a_host(variable: &str) -> bool {
    variable.starts_with("DATAPALATE_") && variable.ends_with("_KEY")
}

fn is_for_a_key(variable: &str) -> bool {
    Vendor::of(variable).is_some()
        || variable.ends_with("_API_KEY")
        || is_named_after_a_host(variable)
}

/// Each key in our environment, by its variable. `credentials` are the agent's own names for one.
pub fn known(credentials: &[String]) -> Vec<(String, String)> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names = names.filter(|name| is_for_a_key(name) || credentials.contains(name));
    let keys = names.filter_map(|name| key_in(&name).map(|key| (name, key)));
    keys.filter(|(_, key)| key.len() >= SHORTEST_KEY).collect()
}

pub fn logins() -> Vec<PathBuf> {
    let usual =
        std::env::home_dir().into_iter().flat_map(|home| LOGINS.map(|file| home.join(file)));
    let moved = std::env::var_os("HF_HOME").map(|home| PathBuf::from(home).join("token"));
    usual.chain(moved).chain(std::env::var_os("HF_TOKEN_PATH").map(PathBuf::from)).collect()
}

/// Refuses to hand an agent a key: by a variable, or within `definition`, which has its command line.
pub fn withhold(
    pass_env: &[String],
    definition: &str,
    credentials: &[String],
) -> Result<(), Error> {
    let values = Vec::from_iter(pass_env.iter().filter_map(|name| key_in(name)));
    let is_given =
        |key: &str| definition.contains(key) || values.iter().any(|value| value.contains(key));
    let by_name = pass_env.iter().find(|name| is_for_a_key(name) || credentials.contains(name));
    let by_value = || known(credentials).into_iter().find(|(_, key)| is_given(key));
    match by_name.cloned().or_else(|| Some(by_value()?.0)) {
        None => Ok(()),
        Some(name) => Err(Error::Input(format!(
            "the key in {name} must stay out of the sandbox, so it cannot be passed in. Give the \
             agent a file with `credentials = [\"{name}\"]` and a `base_url`: it then reaches that \
             server through a relay, which adds the key"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_variable_is_read_for_its_own_server_alone() {
        let is_wanted = |address| {
            let server = Server::new(address, &["CODEX_API_KEY".into()]);
            server.map_or(true, |server| server.variable == "CODEX_API_KEY")
        };
        assert!(is_wanted("https://api.openai.com/v1") && is_wanted("https://API.openai.com:443"));
        for other in [
            "http://api.openai.com",
            "https://api.openai.com.example",
            "https://api.openai.com:8443",
        ] {
            assert!(!is_wanted(other), "{other}");
        }
    }
}
