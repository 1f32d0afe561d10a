//! A hub on loopback.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use datapalate_hub::{Error, Hub};
use serde_json::json;
use tempfile::TempDir;

/// One repository, served as the model and as the data set `us/it`.
#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, String>,
    pub requests: Vec<String>,
    /// A file whose download, though not its description, ends in an error page.
    pub failing: Option<&'static str>,
    /// A file whose connection closes half way through.
    pub cut: Option<&'static str>,
    /// Has the first say on each request line.
    pub special: Option<Special>,
    /// Every header that was received, in lower case.
    pub headers: String,
}

/// A status, header lines and a body.
pub type Answer = (u16, String, String);
pub type Special = Box<dyn FnMut(&str) -> Option<Answer> + Send>;

pub struct Mock {
    pub hub: Hub,
    pub state: Arc<Mutex<State>>,
    _cache: TempDir,
}

impl Mock {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cache = TempDir::new().unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let files = files.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        let state = Arc::new(Mutex::new(State { files, ..State::default() }));
        let served = Arc::clone(&state);
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| serve(stream, &served))
        });
        Self {
            hub: Hub { endpoint, cache: cache.path().into(), offline: false },
            state,
            _cache: cache,
        }
    }

    pub fn model(&self, id: &str) -> Result<PathBuf, Error> {
        self.hub.model_dir(id, None, &|_| {})
    }

    pub fn answer_first(&self, special: impl FnMut(&str) -> Option<Answer> + Send + 'static) {
        self.state.lock().unwrap().special = Some(Box::new(special));
    }

    pub fn config(&self) -> Result<String, Error> {
        let path = self.hub.model_file("us/it", None, "config.json")?;
        Ok(fs_err::read_to_string(path).unwrap())
    }

    pub fn root(&self) -> PathBuf {
        self.hub.cache.join("models--us--it")
    }

    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn dataset(&self, address: &str) -> Result<Vec<String>, Error> {
        let paths = self.hub.dataset_files(&format!("hf://datasets/{address}"))?;
        Ok(paths.iter().map(|path| fs_err::read_to_string(path).unwrap()).collect())
    }
}

pub fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:040x}", hasher.finish())
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) {
    let head: Vec<_> = BufReader::new(&stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let Some(request) = head.first() else { return };
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    state.headers += &head[1..].join("\n").to_lowercase();
    let special = state.special.as_mut().and_then(|special| special(request));
    let is_expired = head.iter().any(|line| line.ends_with("Bearer expired"));
    let special =
        special.or(is_expired.then(|| (401, String::new(), "Invalid credentials".into())));
    let (status, headers, body) = special.unwrap_or_else(|| answer(&state, request));
    let length = body.len();
    let is_cut = state.cut.is_some_and(|name| request.contains(name));
    let body = if request.starts_with("HEAD") {
        ""
    } else {
        &body[..if is_cut { length / 2 } else { length }]
    };
    let _ = write!(
        stream,
        "HTTP/1.1 {status} -\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
}

fn answer(state: &State, request: &str) -> Answer {
    let error =
        |status, code: &str| (status, format!("X-Error-Code: {code}\r\n"), "error page".to_owned());
    let commit = hash(&state.files);
    let path = request.split([' ', '?']).nth(1).unwrap();
    let parts: Vec<_> = path.split('/').skip_while(|part| *part != "us").collect();
    match parts[1..] {
        ["gated", ..] => error(401, "GatedRepo"),
        ["blocked", ..] => (403, String::new(), String::new()),
        [name, ..] if name != "it" => error(401, "RepoNotFound"),
        [_, _, revision, ..]
            if !["main", "refs%2Fconvert%2Fparquet", &commit].contains(&revision) =>
        {
            error(404, "RevisionNotFound")
        }
        [_, "tree", ..] => {
            let entries = state
                .files
                .keys()
                .rev()
                .map(|path| json!({"type": "file", "oid": "", "size": 0, "path": path}));
            (200, String::new(), serde_json::Value::from_iter(entries).to_string())
        }
        _ => match state.files.get_key_value(&parts[4..].join("/")) {
            None => error(404, "EntryNotFound"),
            Some((name, _)) if state.failing == Some(name) && request.starts_with("GET") => {
                error(500, "Internal")
            }
            Some((_, text)) => (
                200,
                format!("ETag: \"{}\"\r\nX-Repo-Commit: {commit}\r\n", hash(text)),
                text.clone(),
            ),
        },
    }
}
