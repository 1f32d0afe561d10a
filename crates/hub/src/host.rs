//! Which key belongs to a server. A variable that is named after one host is sent to no other.

use std::net::IpAddr;

use reqwest::Url;

/// The variable that holds a server's key: `DATAPALATE_LOCALHOST_8000_KEY` for `localhost:8000`.
pub fn key_variable(server: &Url) -> String {
    // Doubled, so that a-b.com does not get the key of a.b.com.
    let host = server.host_str().unwrap_or_default().replace('-', "__");
    let host = host.replace(|sign: char| !sign.is_ascii_alphanumeric(), "_").to_uppercase();
    match (server.scheme(), server.port_or_known_default().unwrap_or_default()) {
        ("https", 443) => format!("DATAPALATE_{host}_KEY"),
        (_, port) => format!("DATAPALATE_{host}_{port}_KEY"),
    }
}

/// The key in a variable, unless it is unset or blank.
pub fn key_in(variable: &str) -> Option<String> {
    std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty())
}

/// A client that keeps a request, and so its key, to this server. It follows no redirect, and takes
/// no proxy to this machine.
pub fn confined_client(server: &Url) -> reqwest::ClientBuilder {
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let host = server.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_local { client.no_proxy() } else { client }
}

#[cfg(test)]
mod tests {
    #[test]
    fn servers_that_differ_have_variables_that_differ() {
        for (server, variable) in [
            ("https://a.b.com/v1", "DATAPALATE_A_B_COM_KEY"),
            ("https://a-b.com", "DATAPALATE_A__B_COM_KEY"),
            ("http://a.b.com", "DATAPALATE_A_B_COM_80_KEY"),
            ("http://127.0.0.1:8000", "DATAPALATE_127_0_0_1_8000_KEY"),
        ] {
            assert_eq!(super::key_variable(&server.parse().unwrap()), variable);
        }
    }
}
