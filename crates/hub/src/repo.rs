//! One repository's files, from the cache or else from the network.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{env, io};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::repository::RepoTreeEntry;
use hf_hub::{HFClient, HFError, HFRepositorySync, RepoType, RepoTypeAny};
use reqwest::Url;
use reqwest::redirect::{Action, Attempt, Policy};

use crate::host::{confined_client, key_in, key_variable};
use crate::{Error, Hub};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const DEFAULT_SILENCE_SECONDS: u64 = 20;
/// The client looks for `HF_TOKEN` unless it is given a token, and sends none that cannot be a header.
const NO_TOKEN: &str = "\n";

pub struct Repo<'a> {
    hub: &'a Hub,
    kind: RepoTypeAny,
    id: &'a str,
    /// Becomes a commit with the first file, so that all files come from the same one.
    revision: String,
    on_download: &'a dyn Fn(&str),
    remote: OnceCell<HFRepositorySync<RepoTypeAny>>,
}

impl<'a> Repo<'a> {
    pub fn new(
        hub: &'a Hub,
        kind: RepoTypeAny,
        id: &'a str,
        revision: Option<&str>,
        on_download: &'a dyn Fn(&str),
    ) -> Self {
        let revision = revision.unwrap_or("main").to_owned();
        Self { hub, kind, id, revision, on_download, remote: OnceCell::new() }
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.kind.singular(), self.id)
    }

    /// The folder that holds the files fetched so far.
    pub fn snapshot(&self) -> PathBuf {
        self.root().join("snapshots").join(&self.revision)
    }

    pub fn file(&mut self, name: &str) -> Result<PathBuf, Error> {
        match self.cached(name) {
            Some(path) => Ok(path),
            None if self.absence_marker(name).is_file() => Err(self.no_file(name)),
            None => self.download(name),
        }
    }

    /// As [`Self::file`], but a file that the repository lacks is `None`, and is not asked for again.
    pub fn optional_file(&mut self, name: &str) -> Result<Option<PathBuf>, Error> {
        match self.file(name) {
            Err(Error::NoFile { .. }) => {
                // Some mirrors name no commit with a 404, and the client then leaves no marker.
                // Failing to write one, as in a read-only cache, only costs a request next time.
                let marker = self.absence_marker(name);
                let _ = marker.parent().map(fs_err::create_dir_all);
                let _ = fs_err::write(marker, "");
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn cached(&mut self, name: &str) -> Option<PathBuf> {
        let path = self.root().join("snapshots").join(self.cached_commit()).join(name);
        (is_inside(name) && path.is_file()).then(|| {
            self.revision = self.cached_commit();
            path
        })
    }

    pub fn download(&mut self, name: &str) -> Result<PathBuf, Error> {
        if !is_inside(name) {
            return Err(self.no_file(name));
        }
        self.ask_for(name)?;
        let remote = self.remote(name)?;
        (self.on_download)(name);
        let size = Arc::new(AnnouncedSize::default());
        let download = remote.download_file().filename(name).revision(&self.revision);
        let path = download.progress(size.clone()).send().map_err(|error| self.explain(error))?;
        self.check_size(&path, size.0.load(Ordering::Relaxed))?;
        self.revision = self.cached_commit();
        Ok(path)
    }

    /// Unlike a download's own first request, this one has a time limit and tells a missing
    /// repository from a missing file. It follows redirects to hosts that lack the Hub's headers.
    pub fn ask_for(&self, name: &str) -> Result<(), Error> {
        let remote = self.remote(&format!("`{name}`"))?;
        match remote.get_file_metadata().filepath(name).revision(&self.revision).send() {
            Ok(_) | Err(HFError::MalformedResponse { .. }) => Ok(()),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// The paths of all files, sorted.
    pub fn list(&self) -> Result<Vec<String>, Error> {
        let listing = self.remote("the full list of files")?.list_tree().revision(&self.revision);
        let entries = listing.recursive(true).send().map_err(|error| self.explain(error))?;
        let mut paths: Vec<_> = entries
            .into_iter()
            .filter_map(|entry| match entry {
                RepoTreeEntry::File { path, .. } => Some(path),
                RepoTreeEntry::Directory { .. } => None,
            })
            .collect();
        paths.sort();
        Ok(paths)
    }

    pub fn no_file(&self, name: &str) -> Error {
        Error::NoFile { repo: self.label(), name: name.into() }
    }

    fn root(&self) -> PathBuf {
        self.hub.cache.join(format!("{}--{}", self.kind.plural(), self.id.replace('/', "--")))
    }

    fn cached_commit(&self) -> String {
        let reference = fs_err::read_to_string(self.root().join("refs").join(&self.revision));
        reference.map_or_else(|_| self.revision.clone(), |commit| commit.trim().to_owned())
    }

    fn absence_marker(&self, name: &str) -> PathBuf {
        self.root().join(".no_exist").join(self.cached_commit()).join(name)
    }

    /// The client stores whatever body it is sent, an error page included.
    fn check_size(&self, path: &Path, announced: u64) -> Result<(), Error> {
        let disk = |cause: io::Error| Error::Disk { repo: self.label(), cause };
        let received = fs_err::metadata(path).map_err(disk)?.len();
        if announced == 0 || received == announced {
            return Ok(());
        }
        fs_err::canonicalize(path).and_then(fs_err::remove_file).map_err(disk)?;
        // Where there are no symbolic links, this was the file just removed.
        let _ = fs_err::remove_file(path);
        let cause = format!("received {received} bytes for a file of {announced}");
        Err(Error::Network { repo: self.label(), cause })
    }

    fn remote(&self, what: &str) -> Result<&HFRepositorySync<RepoTypeAny>, Error> {
        if self.hub.offline {
            return Err(Error::Offline { repo: self.label(), what: what.into() });
        }
        if let Some(remote) = self.remote.get() {
            return Ok(remote);
        }
        let remote = self.connect().map_err(|error| self.explain(error))?;
        Ok(self.remote.get_or_init(|| remote))
    }

    fn connect(&self) -> Result<HFRepositorySync<RepoTypeAny>, HFError> {
        let silence = env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|text| text.parse().ok());
        let endpoint: Url = self.hub.endpoint.parse()?;
        let is_hub = endpoint.as_str().trim_end_matches('/') == crate::HUGGING_FACE;
        let key = key_in(&key_variable(&endpoint));
        let redirects =
            if is_hub || key.is_some() { Policy::custom(keep_token) } else { Policy::default() };
        let http = confined_client(&endpoint)
            .redirect(redirects)
            .user_agent(concat!("datapalate/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(Duration::from_secs(silence.unwrap_or(DEFAULT_SILENCE_SECONDS)))
            .build()?;
        let client = match key.or_else(|| (!is_hub).then(|| NO_TOKEN.into())) {
            Some(token) => HFClient::builder().token(token),
            None => HFClient::builder(),
        };
        let client = client
            .endpoint(&self.hub.endpoint)
            .cache_dir(&self.hub.cache)
            .client(http)
            .retry_max_attempts(1)
            .build_sync()?;
        let (owner, name) = hf_hub::split_id(self.id);
        Ok(client.repository(self.kind, owner, name))
    }

    fn explain(&self, error: HFError) -> Error {
        let repo = self.label();
        let code = match &error {
            HFError::Http { context }
            | HFError::AuthRequired { context }
            | HFError::Forbidden { context }
            | HFError::EntryNotFound { context: Some(context), .. }
            | HFError::RepoNotFound { context: Some(context), .. } => context.error_code.clone(),
            _ => None,
        };
        match (code.as_deref(), error) {
            (Some("GatedRepo"), _) => Error::Gated { repo },
            (Some("RevisionNotFound"), _) => {
                Error::NoRevision { repo, revision: self.revision.clone() }
            }
            // The Hub answers 401 for a name that does not exist, so as not to reveal private ones.
            (Some("RepoNotFound"), _)
            | (_, HFError::AuthRequired { .. } | HFError::RepoNotFound { .. }) => {
                Error::NotFound { repo }
            }
            (_, HFError::Forbidden { .. }) => Error::Refused { repo },
            (_, HFError::EntryNotFound { path, .. }) => self.no_file(&path),
            (_, HFError::CacheLockTimeout { .. }) => Error::Busy { repo },
            (_, HFError::Io(cause)) => Error::Disk { repo, cause },
            (_, error) => Error::Network { repo, cause: root_cause(&error) },
        }
    }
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

/// Whether `id` has the form `NAME` or `OWNER/NAME`.
pub fn is_id(id: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    id.split('/').count() <= 2 && id.split('/').all(is_name)
}

/// File names come from downloaded lists, and must not lead out of the snapshot.
fn is_inside(name: &str) -> bool {
    name.split(['/', '\\']).all(|part| !matches!(part, "" | "." | ".."))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The size that the server gave before the download; 0 if it gave none.
#[derive(Default)]
struct AnnouncedSize(AtomicU64);

impl ProgressHandler for AnnouncedSize {
    fn on_progress(&self, event: &ProgressEvent) {
        if let ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) = event {
            self.0.store(*total_bytes, Ordering::Relaxed);
        }
    }
}
