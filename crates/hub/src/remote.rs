//! The three requests to a hub: a file's description, its content, and the list of files.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Write};
use std::time::Duration;

use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::{ACCEPT_ENCODING, LINK};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Method, Url};

use crate::cache::is_inside;
use crate::host::{confined_client, key_in, key_variable};
use crate::notice::tell;
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub enum Kind {
    Model,
    Dataset,
}

impl Kind {
    pub fn plural(self) -> &'static str {
        match self {
            Self::Model => "models",
            Self::Dataset => "datasets",
        }
    }
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const DEFAULT_SILENCE_SECONDS: u64 = 20;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// Of a request that a busy server turns away.
const TRIES: u32 = 5;
/// The Hub's limits hold for five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(330);
const MOST_REDIRECTS: usize = 10;
const CHUNK_BYTES: usize = 1 << 18;

/// What went wrong, before it is put in terms of a repository.
pub enum Failure {
    /// `code` is the Hub's own name for the reason.
    Status {
        status: reqwest::StatusCode,
        code: Option<String>,
    },
    Network(String),
    BadToken,
    Busy,
    Disk(io::Error),
}

impl Failure {
    fn network(error: impl std::error::Error) -> Self {
        Self::Network(root_cause(&error))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

/// What the Hub says of a file.
pub struct Description {
    pub commit: String,
    pub etag: String,
    pub size: Option<u64>,
}

impl Description {
    pub fn of(response: &Response) -> Result<Self, Failure> {
        // Both become names in the cache.
        let name = |what: &str, value: Option<&str>| {
            let value = value.map(|text| text.trim_start_matches("W/").trim_matches('"'));
            let usable = value.filter(|text| is_inside(text) && !text.contains(['/', '\\']));
            let cause = || Failure::Network(format!("the server's answer has no usable {what}"));
            usable.map(str::to_owned).ok_or_else(cause)
        };
        let header = |name| header(response, name);
        // A redirect's own length is not the file's.
        let length = header("content-length").filter(|_| response.status().is_success());
        Ok(Self {
            commit: name("X-Repo-Commit", header("x-repo-commit"))?,
            etag: name("ETag", header("x-linked-etag").or(header("etag")))?,
            size: header("x-linked-size").or(length).and_then(|size| size.parse().ok()),
        })
    }
}

pub struct Remote {
    endpoint: Url,
    kind: Kind,
    id: String,
    token: Option<String>,
    is_token_refused: Cell<bool>,
    /// Follows no redirect, since a large file is described by the redirect to its storage.
    asker: Client,
    fetcher: Client,
}

impl Remote {
    pub fn new(endpoint: &str, kind: Kind, id: &str) -> Result<Self, Failure> {
        let endpoint: Url = endpoint.parse().map_err(Failure::network)?;
        let settings = Settings::from_env();
        let token = key_in(&key_variable(&endpoint)).or_else(|| settings.token_for(&endpoint));
        let silence = settings.text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok());
        let client = |redirects| {
            ClientBuilder::from(confined_client(&endpoint))
                .redirect(redirects)
                .user_agent(concat!("datapalate/", env!("CARGO_PKG_VERSION")))
                .no_gzip()
                .connect_timeout(CONNECT_TIMEOUT)
                // In the blocking client this limits each read, not the whole download.
                .timeout(Duration::from_secs(
                    silence.map_or(DEFAULT_SILENCE_SECONDS, |seconds: u32| seconds.into()),
                ))
                .build()
                .map_err(Failure::network)
        };
        let asker = client(Policy::none())?;
        let fetcher =
            client(if token.is_some() { Policy::custom(keep_token) } else { Policy::default() })?;
        Ok(Self {
            endpoint,
            kind,
            id: id.into(),
            token,
            is_token_refused: Cell::new(false),
            asker,
            fetcher,
        })
    }

    /// The answer that holds a file's [`Description`].
    pub fn ask(&self, revision: &str, name: &str) -> Result<Response, Failure> {
        let mut url = self.file_url(revision, name)?;
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send(&self.asker, Method::HEAD, &url)?;
            // A bare path leads to a renamed repository, or to the Hub's own copy of a small file.
            let path = header(&response, "location").filter(|to| {
                response.status().is_redirection()
                    && !to.starts_with("//")
                    && Url::parse(to).is_err()
            });
            match path {
                Some(path) => url = url.join(path).map_err(Failure::network)?,
                None => return Ok(response),
            }
        }
        Err(Failure::Network("too many redirects".into()))
    }

    /// By commit, since the branch may have moved since the file was described.
    pub fn download(
        &self,
        name: &str,
        file: &Description,
        out: &mut dyn Write,
    ) -> Result<(), Failure> {
        let mut response = self.get(&self.file_url(&file.commit, name)?)?;
        let (mut chunk, mut received) = (vec![0; CHUNK_BYTES], 0);
        // Not `io::copy`, whose error does not tell the network from the disk.
        loop {
            let length = response.read(&mut chunk).map_err(Failure::network)?;
            if length == 0 {
                break;
            }
            out.write_all(&chunk[..length])?;
            received += length as u64;
        }
        match file.size {
            // Some mirrors announce 0 for a size that they do not know.
            Some(size) if size != received && size != 0 => {
                Err(Failure::Network(format!("received {received} bytes for a file of {size}")))
            }
            _ => Ok(()),
        }
    }

    /// The paths of all files, sorted.
    pub fn list(&self, revision: &str) -> Result<Vec<String>, Failure> {
        #[derive(serde::Deserialize)]
        struct Entry {
            r#type: String,
            path: String,
        }
        let mut first = self.url(&["api", self.kind.plural()], &["tree", revision])?;
        first.set_query(Some("recursive=true"));
        let (mut next, mut seen, mut paths) = (Some(first), BTreeSet::new(), BTreeSet::new());
        while let Some(url) = next {
            let response = self.get(&url)?;
            if !seen.insert(url) {
                return Err(Failure::Network("the list of files runs in a circle".into()));
            }
            next = next_page(&response)?;
            let entries: Vec<Entry> =
                serde_json::from_reader(BufReader::new(response)).map_err(|cause| {
                    Failure::Network(format!("the list of files is damaged ({cause})"))
                })?;
            let files = entries.into_iter().filter(|entry| entry.r#type == "file");
            paths.extend(files.map(|file| file.path));
        }
        Ok(paths.into_iter().collect())
    }

    fn file_url(&self, revision: &str, name: &str) -> Result<Url, Failure> {
        let start: &[&str] = match self.kind {
            Kind::Model => &[],
            Kind::Dataset => &["datasets"],
        };
        let end: Vec<_> = ["resolve", revision].into_iter().chain(name.split('/')).collect();
        self.url(start, &end)
    }

    /// The repository's id between two lists of segments, each of which is escaped.
    fn url(&self, start: &[&str], end: &[&str]) -> Result<Url, Failure> {
        let mut url = self.endpoint.clone();
        url.path_segments_mut()
            .map_err(|()| Failure::Network("the endpoint does not start with https://".into()))?
            .pop_if_empty()
            .extend(start)
            .extend(self.id.split('/'))
            .extend(end);
        Ok(url)
    }

    fn get(&self, url: &Url) -> Result<Response, Failure> {
        let response = self.send(&self.fetcher, Method::GET, url)?;
        if response.status().is_success() { Ok(response) } else { Err(refusal(&response)) }
    }

    /// A bad token fails even on public files, so those are then asked for without it.
    fn send(&self, client: &Client, method: Method, url: &Url) -> Result<Response, Failure> {
        // The address of a list's next page is the server's choice.
        let is_trusted = url.origin() == self.endpoint.origin() && !self.is_token_refused.get();
        let token = self.token.as_ref().filter(|_| is_trusted);
        // Compression would change the size and the ETag.
        let request =
            || client.request(method.clone(), url.clone()).header(ACCEPT_ENCODING, "identity");
        let response = patiently(|| match token {
            Some(token) => request().bearer_auth(token).send(),
            None => request().send(),
        })?;
        match response.status().as_u16() {
            401 if token.is_some() => {
                self.is_token_refused.set(true);
                tell("The Hub does not accept your token, so only public files can be had".into());
                self.send(client, method, url)
            }
            401 if self.is_token_refused.get() => Err(Failure::BadToken),
            ..=399 => Ok(response),
            _ => Err(refusal(&response)),
        }
    }
}

/// Waits for a busy server as long as it asks, and tries a broken connection once more.
fn patiently(attempt: impl Fn() -> reqwest::Result<Response>) -> Result<Response, Failure> {
    for tries in 1..TRIES {
        let backoff = RETRY_PAUSE * (1 << (tries - 1));
        let wait = match attempt() {
            Ok(response) if matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=504) => {
                match asked_wait(&response) {
                    Some(wait) if wait > LONGEST_WAIT => return Ok(response),
                    Some(wait) => {
                        tell(format!("The Hub asks for a wait of {} s", wait.as_secs()));
                        wait
                    }
                    None => backoff,
                }
            }
            Err(error) if tries == 1 && (error.is_request() || error.is_timeout()) => backoff,
            answer => return answer.map_err(Failure::network),
        };
        std::thread::sleep(wait);
    }
    attempt().map_err(Failure::network)
}

/// From `Retry-After`, or from a header such as `RateLimit: "api";r=0;t=55`.
fn asked_wait(response: &Response) -> Option<Duration> {
    let limit = header(response, "ratelimit").filter(|_| response.status() == 429);
    let until_reset = || limit?.split(';').find_map(|part| part.trim().strip_prefix("t="));
    let seconds: u32 = header(response, "retry-after").or_else(until_reset)?.parse().ok()?;
    // A limit's time is rounded down.
    Some(Duration::from_secs(u64::from(seconds) + 1))
}

fn refusal(response: &Response) -> Failure {
    let code = header(response, "x-error-code").map(str::to_owned);
    Failure::Status { status: response.status(), code }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// From a header such as `Link: <URL>; rel="next"`.
fn next_page(response: &Response) -> Result<Option<Url>, Failure> {
    let values = response.headers().get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links =
        values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let next = links.find(|(_, rest)| {
        rest.split([';', ',']).any(|part| matches!(part.trim(), "rel=\"next\"" | "rel=next"))
    });
    next.map(|(url, _)| response.url().join(url).map_err(Failure::network)).transpose()
}

/// The client drops the token on the way to another host, but not on a further step within that host.
fn keep_token(attempt: Attempt) -> Action {
    let is_within =
        |url: Option<&Url>| url.is_some_and(|url| url.origin() == attempt.url().origin());
    if is_within(attempt.previous().last()) && !is_within(attempt.previous().first()) {
        return attempt.error("a redirect would take the token to another host");
    }
    Policy::default().redirect(attempt)
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
