//! The network: none, or the allowed hosts alone. Every server here is the test's own, on the loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use datapalate_sandbox::Host;

use crate::*;

/// Answers CONNECT with a tunnel to itself and any other request with `hello`, and records all that it is sent.
struct Server {
    port: u16,
    heard: Arc<Mutex<String>>,
}

impl Server {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, heard) =
            (listener.local_addr().unwrap().port(), Arc::<Mutex<String>>::default());
        let record = heard.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut reader = BufReader::new(&client);
                loop {
                    let mut text = String::new();
                    while !text.ends_with("\r\n\r\n") && reader.read_line(&mut text).unwrap() > 0 {}
                    let length = text
                        .lines()
                        .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
                    reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut text).unwrap();
                    record.lock().unwrap().push_str(&text);
                    let answer = match text.split(' ').next() {
                        Some("") => break,
                        Some("CONNECT") => "HTTP/1.1 200 OK\r\n\r\n",
                        _ => "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
                    };
                    (&client).write_all(answer.as_bytes()).ok();
                }
            }
        });
        Self { port, heard }
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }
}

/// Python's own HTTP client, used in each of the three ways.
const CLIENT: &str = r#"
import os, socket
from http.client import HTTPConnection
proxy = os.environ.get('HTTPS_PROXY', '').removeprefix('http://')
def ask(connection, url, body=None):
    try:
        connection.request('POST' if body else 'GET', url, body)
        response = connection.getresponse()
        print(response.read().decode() if response.status == 200 else response.status)
    except OSError as error:
        print(error)
def direct(host):
    ask(HTTPConnection(host), '/direct')
def plain(host, body=None):
    ask(HTTPConnection(proxy), f'http://{host}/plain?a=1', body)
def tunnel(host):
    connection = HTTPConnection(proxy)
    connection.set_tunnel(host)
    ask(connection, '/tunnel')
def raw(text):
    connection = socket.create_connection(proxy.split(':'))
    connection.sendall(text.encode())
    connection.shutdown(socket.SHUT_WR)
    print(connection.makefile().read().split()[1])
"#;

fn allowing(hosts: &[&str]) -> Scene {
    let mut scene = Scene::new();
    scene.allowed_hosts = hosts.iter().map(|host| host.parse().unwrap()).collect();
    scene
}

#[test]
fn there_is_no_network_but_a_loopback_of_its_own() {
    let (server, scene) = (Server::new(), Scene::new());
    assert!(
        said(scene.python(&format!("{CLIENT}direct('{}')", server.address()))).contains("refused")
    );
    assert_eq!(server.heard(), "");
    let loopback = "import socket; s = socket.create_server(('localhost', 0)); socket.create_connection(s.getsockname())\n\
               print([name for _, name in socket.if_nameindex() if name == 'lo'], len(open('/proc/net/route').readlines()) <= 1)";
    assert_eq!(said(scene.python(loopback)), "['lo'] True");
}

#[test]
fn an_allowed_host_is_reached_in_all_three_ways() {
    let server = Server::new();
    for host in [server.address(), format!("localhost:{}", server.port)] {
        let output = allowing(&[&host]).python(&format!(
            "{CLIENT}direct('{host}'); tunnel('{host}'); plain('{host}', 'b' * 300000)"
        ));
        assert!(output.refused.is_empty());
        assert_eq!(said(output), "hello\nhello\nhello");
        assert!(server.heard().contains(&format!("POST /plain?a=1 HTTP/1.1\r\nHost: {host}\r\n")));
        assert!(server.heard().ends_with(&format!("\r\n\r\n{}", "b".repeat(300_000))));
    }
}

#[test]
fn more_connections_than_are_served_at_once_wait_their_turn() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&listener, 512).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        listener.incoming().flatten().try_for_each(|mut client| client.write_all(b"x"))
    });
    let script = format!(
        "import socket\nclients = [socket.create_connection(('127.0.0.1', {})) for _ in range(200)]\n\
         print(sum((len(client.recv(1)), client.close())[0] for client in clients))",
        address.port()
    );
    assert_eq!(said(allowing(&[&address.to_string()]).python(&script)), "200");
}

#[test]
fn another_port_is_refused_and_recorded() {
    let (allowed, other) = (Server::new(), Server::new());
    let host = other.address();
    let output = allowing(&[&allowed.address()])
        .python(&format!("{CLIENT}direct('{host}'); tunnel('{host}'); plain('{host}')"));
    let lines: Vec<_> = output.text.lines().collect();
    assert!(
        lines[0].contains("refused") && lines[1].contains("403") && lines[2] == "403",
        "{output:?}"
    );
    assert_eq!(output.refused, [host]);
    assert_eq!(other.heard(), "");
}

#[test]
fn requests_that_could_be_read_in_two_ways_go_nowhere_else() {
    let (allowed, other) = (Server::new(), Server::new());
    let (good, bad) = (allowed.address(), other.address());
    let script = format!(
        r"{CLIENT}
raw('nonsense\r\n\r\n')
raw('GET http://{good}@{bad}/ HTTP/1.1\r\n\r\n')
raw('GET / HTTP/1.1\r\nHost: {good}\r\n\r\n')
raw('GET http://{good}/ HTTP/1.1\r\nLong: ' + 'x' * 100000 + '\r\n\r\n')
raw('GET http://{good}/ HTTP/1.1\r\nHost: {bad}\r\n\r\n')"
    );
    assert_eq!(said(allowing(&[&good]).python(&script)), "400\n400\n400\n400\n200");
    assert_eq!(
        allowed.heard(),
        format!("GET / HTTP/1.1\r\nHost: {good}\r\nConnection: close\r\n\r\n")
    );
    assert_eq!(other.heard(), "");
}

#[test]
fn the_machines_own_proxy_and_certificates_are_used() {
    let Some(certificates) = told() else {
        let (upstream, scene) = (Server::new(), Scene::new());
        let (url, certificates) = (
            format!("http://Aladdin:open%20sesame@{}/", upstream.address()),
            scene.write("ours.pem", "ours"),
        );
        let mut command = again(&[], &certificates);
        command.envs([
            ("https_proxy", &*url),
            ("http_proxy", &url),
            ("no_proxy", "unrelated.test"),
        ]);
        passes(command.env("SSL_CERT_FILE", certificates));
        let heard = upstream.heard();
        // The example of RFC 7617.
        assert_eq!(
            heard.matches("Proxy-Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==\r\n").count(),
            3,
            "{heard}"
        );
        assert!(
            heard.contains("CONNECT api.model.test:443 ")
                && heard.contains("POST http://a.model.test/plain?a=1 "),
            "{heard}"
        );
        return assert!(!heard.contains("weights.test") && !heard.contains("/direct"), "{heard}");
    };
    let local = Server::new();
    let scene = allowing(&["*.model.test", &local.address()]);
    let script = format!(
        r"{CLIENT}
tunnel('api.model.test:443'); plain('a.model.test', 'body'); plain('weights.test'); direct('{}')
raw('GET http://a.model.test/ HTTP/1.1\r\n\r\nGET http://weights.test/ HTTP/1.1\r\n\r\n')
raw('POST http://a.model.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n')",
        local.address()
    );
    assert_eq!(said(scene.python(&script)), "hello\nhello\n403\nhello\n200\n411");
    assert_eq!(
        scene.says("env | grep -c sesame; echo $SSL_CERT_FILE; cat $SSL_CERT_FILE"),
        format!("0\n{certificates}\nours")
    );
}

#[test]
fn hosts_match_exactly() {
    let allows = |host: &str, name, port| host.parse::<Host>().unwrap().allows(name, port);
    assert!(
        allows("API.a.test", "api.A.test", 443)
            && allows("a.test", "a.test", 80)
            && allows("[::1]:8", "::1", 8)
    );
    assert!(allows("*.a.test", "b.c.a.test", 443) && allows("*.a.test:8", "b.a.test", 8));
    for (host, name, port) in [
        ("a.test", "a.test", 22),
        ("a.test:8", "a.test", 443),
        ("a.test", "b.a.test", 443),
        ("*.a.test", "a.test", 443),
        ("*.a.test", "ba.test", 443),
        ("*.a.test", "b.a.test.c.test", 443),
        ("*.a.test", "c.test/.a.test", 443),
        ("*.0.1", "127.0.0.1", 443),
    ] {
        assert!(!allows(host, name, port), "{host} {name} {port}");
    }
    for text in [
        "",
        "*",
        "*.",
        "a.*.test",
        "https://a.test",
        "a.test/v1",
        "a.test:0",
        "a.test:99999",
        "a b",
        "::1",
        "[a]",
    ] {
        assert!(text.parse::<Host>().is_err(), "{text}");
    }
    for text in ["a.test", "*.a.test:8", "[::1]:8", "127.0.0.1:8"] {
        assert_eq!(text.parse::<Host>().unwrap().to_string(), text);
    }
}
