//! The only way out of the sandbox's network. Its sockets listen on the loopback inside, and are served from here.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufReader, PipeReader, PipeWriter, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::request::{Request, read_head};
use super::upstream::{Upstream, loopback};
use crate::{Error, Host};

const FIRST_PORT: u16 = 3128;
const CONNECT_WITHIN: Duration = Duration::from_secs(30);
/// Two for each connection. They are our descriptors, so further connections wait their turn.
const MOST_SOCKETS: usize = 256;
const MOST_REFUSALS: usize = 100;

/// What lies behind an address inside.
#[derive(Clone)]
enum Route {
    Proxy,
    /// The same port of the host's own loopback, under this name.
    Direct(String),
}

#[derive(Default)]
pub struct Proxy {
    allowed: Vec<Host>,
    routes: BTreeMap<SocketAddr, Route>,
    secure_upstream: Option<Upstream>,
    plain_upstream: Option<Upstream>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    refused: Vec<String>,
    sockets: Vec<Weak<TcpStream>>,
    stopped: bool,
}

/// Dropping it stops the proxy and cuts its connections.
pub struct Serving {
    proxy: Arc<Proxy>,
    _stop: Option<PipeWriter>,
}

impl Serving {
    pub fn refused(&self) -> Vec<String> {
        self.proxy.state().refused.clone()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let mut state = self.proxy.state();
        state.stopped = true;
        for socket in state.sockets.iter().filter_map(Weak::upgrade) {
            socket.shutdown(Shutdown::Both).ok();
        }
    }
}

impl Proxy {
    pub fn new(allowed: &[Host]) -> Result<Self, Error> {
        let mut proxy = Self { allowed: allowed.to_vec(), ..Self::default() };
        for host in allowed {
            if let Some(address) = loopback(&host.name) {
                proxy.routes.extend(
                    host.ports()
                        .into_iter()
                        .map(|port| ((address, port).into(), Route::Direct(host.name.clone()))),
                );
            }
        }
        if allowed.iter().any(|host| loopback(&host.name).is_none()) {
            proxy.secure_upstream = Upstream::named_by("HTTPS_PROXY")?;
            proxy.plain_upstream = Upstream::named_by("HTTP_PROXY")?;
        }
        if !allowed.is_empty() {
            let mut addresses =
                (FIRST_PORT..=u16::MAX).map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
            let free = addresses.find(|address| !proxy.routes.contains_key(address));
            proxy.routes.extend(free.map(|address| (address, Route::Proxy)));
        }
        Ok(proxy)
    }

    /// Where to listen inside.
    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.routes.keys().copied()
    }

    /// The variables that send a program's requests here.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let Some((address, _)) =
            self.routes.iter().find(|(_, route)| matches!(route, Route::Proxy))
        else {
            return Vec::new();
        };
        let through = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"]
            .map(|name| (name, format!("http://{address}").into()));
        let around = ["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1".into()));
        // Node's `fetch` heeds the others only when told to.
        through.into_iter().chain(around).chain([("NODE_USE_ENV_PROXY", "1".into())]).collect()
    }

    /// Serves `listeners`, which are in the order of [`Self::addresses`].
    pub fn serve(self, listeners: Vec<OwnedFd>) -> io::Result<Serving> {
        let proxy = Arc::new(self);
        if listeners.is_empty() {
            return Ok(Serving { proxy, _stop: None });
        }
        let (stopped, stop) = io::pipe()?;
        let (server, listeners): (_, Vec<_>) =
            (proxy.clone(), listeners.into_iter().map(TcpListener::from).collect());
        thread::Builder::new()
            .name("proxy".into())
            .spawn(move || server.accept(&listeners, &stopped))?;
        Ok(Serving { proxy, _stop: Some(stop) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn accept(self: Arc<Self>, listeners: &[TcpListener], stopped: &PipeReader) -> io::Result<()> {
        loop {
            let mut events = vec![PollFd::new(stopped, PollFlags::IN)];
            events.extend(listeners.iter().map(|listener| PollFd::new(listener, PollFlags::IN)));
            rustix::io::retry_on_intr(|| poll(&mut events, None))?;
            if !events[0].revents().is_empty() {
                return Ok(());
            }
            if self.is_full() {
                thread::sleep(Duration::from_millis(10));
                continue;
            }
            for (listener, (address, route)) in listeners.iter().zip(&self.routes) {
                let Ok(client) = listener.accept().and_then(|(client, _)| self.track(client))
                else {
                    continue;
                };
                let (proxy, route, port) = (self.clone(), route.clone(), address.port());
                let converse = move || match route {
                    Route::Proxy => proxy.answer(&client),
                    Route::Direct(name) => proxy.connect(&name, port).and_then(|server| {
                        relay((&*client, &client), (&*server, &server), u64::MAX)
                    }),
                };
                thread::Builder::new().spawn(converse).ok();
            }
        }
    }

    fn is_full(&self) -> bool {
        let sockets = &mut self.state().sockets;
        sockets.retain(|socket| socket.strong_count() > 0);
        sockets.len() >= MOST_SOCKETS
    }

    /// Notes a socket, to cut it when the sandbox ends.
    fn track(&self, socket: TcpStream) -> io::Result<Arc<TcpStream>> {
        let mut state = self.state();
        if state.stopped {
            return Err(io::Error::other("the sandbox has ended"));
        }
        socket.set_nodelay(true)?;
        let socket = Arc::new(socket);
        state.sockets.push(Arc::downgrade(&socket));
        Ok(socket)
    }

    fn connect(&self, name: &str, port: u16) -> io::Result<Arc<TcpStream>> {
        let mut failure = io::Error::other("the name has no address");
        for address in (name, port).to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, CONNECT_WITHIN) {
                Ok(server) => return self.track(server),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        let mut from_client = BufReader::new(client);
        let Some(request) = Request::parse(&read_head(&mut from_client)?) else {
            return decline(
                client,
                "400 Bad Request",
                "this proxy takes CONNECT host:port, or an http:// URL",
            );
        };
        let (name, port, target) = (&request.name, request.port, request.target());
        if !self.allowed.iter().any(|host| host.allows(name, port)) {
            self.record_refusal(&target);
            return decline(
                client,
                "403 Forbidden",
                &format!("{target} is not among the sandbox's allowed hosts"),
            );
        }
        let upstream =
            if request.plain.is_some() { &self.plain_upstream } else { &self.secure_upstream };
        let upstream = upstream.as_ref().filter(|upstream| upstream.serves(name, port));
        // Another proxy would take whatever follows the body as a new request, to any host.
        let most_bytes = match request
            .plain
            .as_ref()
            .filter(|_| upstream.is_some())
            .map(|plain| plain.body_bytes)
        {
            Some(None) => {
                return decline(
                    client,
                    "411 Length Required",
                    "plain HTTP needs a Content-Length here",
                );
            }
            Some(Some(length)) => length,
            None => u64::MAX,
        };
        let (next, next_port) =
            upstream.map_or((name, port), |upstream| (&upstream.name, upstream.port));
        let server = match self.connect(next, next_port) {
            Ok(server) => server,
            Err(error) => {
                return decline(
                    client,
                    "502 Bad Gateway",
                    &format!("cannot reach {target}: {error}"),
                );
            }
        };
        let (mut server, mut from_server) = (&*server, BufReader::new(&*server));
        let authorization = upstream.map(|upstream| &*upstream.authorization);
        match (&request.plain, authorization) {
            (Some(plain), _) => server.write_all(&plain.head(authorization))?,
            (None, Some(authorization)) => {
                server.write_all(
                    format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n")
                        .as_bytes(),
                )?;
                let head = read_head(&mut from_server)?;
                let status = String::from_utf8_lossy(&head)
                    .split_whitespace()
                    .nth(1)
                    .unwrap_or("nothing")
                    .to_owned();
                if !status.starts_with('2') {
                    return decline(
                        client,
                        "502 Bad Gateway",
                        &format!("the machine's own proxy answered {status} for {target}"),
                    );
                }
            }
            (None, None) => {}
        }
        if request.plain.is_none() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
        }
        relay((from_client, client), (from_server, server), most_bytes)
    }

    fn record_refusal(&self, target: &String) {
        let refused = &mut self.state().refused;
        if refused.len() < MOST_REFUSALS && !refused.contains(target) {
            refused.push(target.clone());
        }
    }
}

fn decline(mut client: &TcpStream, status: &str, reason: &str) -> io::Result<()> {
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        reason.len() + 1
    );
    client.write_all(format!("{head}{reason}\n").as_bytes())?;
    // Closing with bytes unread would reset the connection, and the client could lose our answer.
    client.shutdown(Shutdown::Write)?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

/// Copies both ways until the server has finished and the client has closed. Of what the client sends, only the first
/// `most_bytes` are passed on.
fn relay(
    (from_client, client): (impl Read + Send, &TcpStream),
    (mut from_server, mut server): (impl Read, &TcpStream),
    most_bytes: u64,
) -> io::Result<()> {
    let send = move || {
        let mut passed = from_client.take(most_bytes);
        io::copy(&mut passed, &mut server).ok();
        io::copy(&mut passed.into_inner(), &mut io::sink()).ok();
        server.shutdown(Shutdown::Write)
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, send)?;
        let copied = io::copy(&mut from_server, &mut &*client);
        client.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
    })
}
