//! One repository's files, from the cache or else from the network.

use std::cell::OnceCell;
use std::path::PathBuf;

use crate::cache::{Cache, is_inside};
use crate::notice::tell;
use crate::remote::{Description, Failure, Kind, Remote};
use crate::{Error, Hub};

pub struct Repo<'a> {
    hub: &'a Hub,
    kind: Kind,
    id: &'a str,
    /// Becomes a commit with the first file, so that all files come from the same one.
    pub revision: String,
    on_download: &'a dyn Fn(&str),
    cache: Cache,
    remote: OnceCell<Box<Remote>>,
}

impl<'a> Repo<'a> {
    pub fn new(
        hub: &'a Hub,
        kind: Kind,
        id: &'a str,
        revision: Option<&str>,
        on_download: &'a dyn Fn(&str),
    ) -> Self {
        let revision = revision.unwrap_or("main").to_owned();
        let cache =
            Cache::new(&hub.cache, &format!("{}--{}", kind.plural(), id.replace('/', "--")));
        Self { hub, kind, id, revision, on_download, cache, remote: OnceCell::new() }
    }

    pub fn label(&self) -> String {
        match self.kind {
            Kind::Model => format!("model {}", self.id),
            Kind::Dataset => format!("dataset {}", self.id),
        }
    }

    /// The folder that holds the files fetched so far.
    pub fn snapshot(&self) -> PathBuf {
        self.cache.snapshot(&self.revision)
    }

    pub fn file(&mut self, name: &str) -> Result<PathBuf, Error> {
        match self.cached(name) {
            Some(path) => Ok(path),
            None if self.absence_marker(name).is_file() => Err(self.no_file(name)),
            None => self.download(name),
        }
    }

    /// As [`Self::file`], but a branch is looked up again if the Hub can be asked.
    pub fn newest(&mut self, name: &str) -> Result<PathBuf, Error> {
        let is_commit =
            self.revision.len() == 40 && self.revision.chars().all(|c| c.is_ascii_hexdigit());
        if is_commit || self.hub.offline {
            return self.file(name);
        }
        match self.download(name) {
            Err(failure @ Error::Network { .. }) => {
                self.cached(name).ok_or(failure).inspect(|_| {
                    tell(format!(
                        "The Hub cannot be reached, so {} may have a newer `{name}`",
                        self.label()
                    ))
                })
            }
            other => other,
        }
    }

    /// As [`Self::file`], but a file that the repository lacks is `None`, and is not asked for again.
    pub fn optional_file(&mut self, name: &str) -> Result<Option<PathBuf>, Error> {
        match self.file(name) {
            Err(Error::NoFile { .. }) if !is_inside(name) => Ok(None),
            Err(Error::NoFile { .. }) => {
                // Failing to write the marker, as in a read-only cache, only costs a request next time.
                let marker = self.absence_marker(name);
                let _ = marker.parent().map(fs_err::create_dir_all);
                let _ = fs_err::write(marker, "");
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn cached(&mut self, name: &str) -> Option<PathBuf> {
        let commit = self.cache.commit(&self.revision);
        let path = self.cache.snapshot(&commit).join(name);
        (is_inside(name) && path.is_file()).then(|| {
            self.revision = commit;
            path
        })
    }

    pub fn download(&mut self, name: &str) -> Result<PathBuf, Error> {
        if !is_inside(name) {
            return Err(self.no_file(name));
        }
        let commit = self.store(self.remote(&format!("`{name}`"))?, name);
        self.revision = commit.map_err(|failure| self.explain(failure, Some(name)))?;
        Ok(self.snapshot().join(name))
    }

    /// Whether the Hub would serve a file.
    pub fn ask_for(&self, name: &str) -> Result<(), Error> {
        let answer = self.remote(&format!("`{name}`"))?.ask(&self.revision, name);
        answer.map(drop).map_err(|failure| self.explain(failure, Some(name)))
    }

    /// The paths of all files, sorted.
    pub fn list(&self) -> Result<Vec<String>, Error> {
        let paths = self.remote("the full list of files")?.list(&self.revision);
        paths.map_err(|failure| self.explain(failure, None))
    }

    pub fn no_file(&self, name: &str) -> Error {
        Error::NoFile { repo: self.label(), name: name.into() }
    }

    fn no_revision(&self) -> Error {
        Error::NoRevision { repo: self.label(), revision: self.revision.clone() }
    }

    fn absence_marker(&self, name: &str) -> PathBuf {
        self.cache.absence_marker(&self.cache.commit(&self.revision), name)
    }

    /// Puts a file in the cache, and returns its commit.
    fn store(&self, remote: &Remote, name: &str) -> Result<String, Failure> {
        let file = Description::of(&remote.ask(&self.revision, name)?)?;
        (self.on_download)(name);
        let blob = self.cache.lock(&file.etag)?.ok_or(Failure::Busy)?;
        if !blob.exists() {
            blob.fill(|out| remote.download(name, &file, out))?;
        }
        blob.publish(&self.revision, &file.commit, name)?;
        drop(blob);
        Ok(file.commit)
    }

    fn remote(&self, what: &str) -> Result<&Remote, Error> {
        if self.hub.offline {
            return Err(Error::Offline { repo: self.label(), what: what.into() });
        }
        if !is_inside(&self.revision) {
            return Err(self.no_revision());
        }
        if let Some(remote) = self.remote.get() {
            return Ok(remote);
        }
        let remote = Remote::new(&self.hub.endpoint, self.kind, self.id)
            .map_err(|failure| self.explain(failure, None))?;
        Ok(self.remote.get_or_init(|| Box::new(remote)))
    }

    /// `name` is the file that was asked for, if any.
    fn explain(&self, failure: Failure, name: Option<&str>) -> Error {
        let repo = self.label();
        match failure {
            Failure::Status { status, code } => match (code.as_deref(), status.as_u16(), name) {
                (Some("GatedRepo"), ..) => Error::Gated { repo },
                (Some("RevisionNotFound"), ..) => self.no_revision(),
                // The Hub answers 401 for a name that does not exist, so as not to reveal private ones.
                (Some("RepoNotFound"), ..) | (_, 401, _) | (_, 404, None) => {
                    Error::NotFound { repo }
                }
                (_, 429, _) => Error::RateLimited { repo },
                (_, 403, _) => Error::Refused { repo },
                (_, 404, Some(name)) => self.no_file(name),
                _ => Error::Network { repo, cause: format!("the server answered {status}") },
            },
            Failure::Network(cause) => Error::Network { repo, cause },
            Failure::BadToken => Error::BadToken { repo },
            Failure::Busy => Error::Busy { repo },
            Failure::Disk(cause) => Error::Disk { repo, cause },
        }
    }
}

/// Whether `id` has the form `NAME` or `OWNER/NAME`.
pub fn is_id(id: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    id.split('/').count() <= 2 && id.split('/').all(is_name)
}
