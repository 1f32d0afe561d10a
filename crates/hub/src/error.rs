//! What can go wrong, each with its way out.

/// A `repo` reads like `model OWNER/NAME`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no model folder `{0}`; give a folder that exists, or a Hub id such as OWNER/NAME"
    )]
    NoFolder(String),
    #[error(
        "{repo} was not found on the Hub; check the spelling (or the path, if you meant \
         a folder), and set HF_TOKEN if it is private, or DATAPALATE_<HOST>_KEY for a mirror"
    )]
    NotFound { repo: String },
    #[error(
        "{repo} is gated; accept its terms on its Hub page, then set HF_TOKEN to that account's token"
    )]
    Gated { repo: String },
    #[error(
        "the Hub refuses access to {repo}; check the spelling, that HF_TOKEN may read \
         it, and that your mirror or proxy serves it"
    )]
    Refused { repo: String },
    #[error(
        "the Hub does not accept your token, and {repo} cannot be had without one; renew HF_TOKEN or \
         your login, or DATAPALATE_<HOST>_KEY for a mirror"
    )]
    BadToken { repo: String },
    #[error(
        "the Hub's rate limit stops the download of {repo}; try again later, or set HF_TOKEN for a higher limit"
    )]
    RateLimited { repo: String },
    #[error(
        "{repo} holds several subsets or splits here; end the address with one of these: {choices}"
    )]
    Several { repo: String, choices: String },
    #[error("{repo} has no revision `{revision}`; name a branch, a tag or a full commit hash")]
    NoRevision { repo: String, revision: String },
    #[error("{repo} has no `{name}`; check the spelling of both, and which files it holds")]
    NoFile { repo: String, name: String },
    #[error(
        "{repo} has no safetensors weights; choose a model that has, or load it in \
         transformers, call `save_pretrained`, and give that folder"
    )]
    NoWeights { repo: String },
    #[error(
        "the list of weight files in {repo} is damaged ({cause}); save or download the model again"
    )]
    BadIndex { repo: String, cause: String },
    #[error("cannot read `{url}`: {cause}; write it as hf://datasets/OWNER/NAME[@REVISION]/PATH")]
    BadUrl { url: String, cause: String },
    #[error(
        "cannot get {what} of {repo} from the cache, and HF_HUB_OFFLINE is set; unset \
         it, or give a local path"
    )]
    Offline { repo: String, what: String },
    #[error(
        "cannot download {repo}: {cause}; check the network, the proxy settings and \
         HF_ENDPOINT, or give a local path"
    )]
    Network { repo: String, cause: String },
    #[error("another process is downloading {repo}; try again when it has finished")]
    Busy { repo: String },
    #[error(
        "cannot use the files of {repo}: {cause}; check permissions and free space, or \
         move the cache with HF_HOME"
    )]
    Disk { repo: String, cause: std::io::Error },
}

impl Error {
    /// Whether the user named something wrong or closed to them, so that trying again cannot help.
    pub fn is_input(&self) -> bool {
        !matches!(
            self,
            Self::Offline { .. }
                | Self::Network { .. }
                | Self::RateLimited { .. }
                | Self::Busy { .. }
                | Self::Disk { .. }
        )
    }
}
