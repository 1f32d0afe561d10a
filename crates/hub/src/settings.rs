//! The variables that Hugging Face's own libraries follow.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use reqwest::Url;

use crate::HUGGING_FACE;

/// Looks a variable up. Tests bring their own, since threads share the process's.
pub struct Settings<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Settings<'_> {
    pub fn from_env() -> Self {
        Self(&|name| env::var_os(name))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.0(name)?.to_str().and_then(unless_blank)
    }

    pub fn is_on(&self, name: &str) -> bool {
        let value = self.text(name).unwrap_or_default().to_lowercase();
        matches!(value.as_str(), "1" | "true" | "yes" | "on")
    }

    pub fn cache(&self) -> PathBuf {
        let named = self.path("HF_HUB_CACHE").or_else(|| self.path("HUGGINGFACE_HUB_CACHE"));
        named.unwrap_or_else(|| self.hf_home().join("hub"))
    }

    /// The user's Hugging Face token, which no other endpoint may see.
    pub fn token_for(&self, endpoint: &Url) -> Option<String> {
        if !is_hugging_face(endpoint) || self.is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
            return None;
        }
        let saved = |path: PathBuf| unless_blank(&fs_err::read_to_string(path).ok()?);
        self.text("HF_TOKEN")
            .or_else(|| saved(self.path("HF_TOKEN_PATH")?))
            .or_else(|| saved(self.hf_home().join("token")))
    }

    fn hf_home(&self) -> PathBuf {
        let caches = || self.path("XDG_CACHE_HOME").unwrap_or_else(|| self.home().join(".cache"));
        self.path("HF_HOME").unwrap_or_else(|| caches().join("huggingface"))
    }

    fn home(&self) -> PathBuf {
        let named = self.0("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        named.or_else(env::home_dir).unwrap_or_else(env::temp_dir)
    }

    /// Python expands a `~` that the shell left, and both must mean the same folder.
    fn path(&self, name: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.0(name).filter(|path| !path.is_empty())?);
        Some(path.strip_prefix("~").map(|rest| self.home().join(rest)).unwrap_or(path))
    }
}

fn is_hugging_face(endpoint: &Url) -> bool {
    endpoint.as_str().trim_end_matches('/') == HUGGING_FACE
}

fn unless_blank(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with<T>(variables: &[(&str, &str)], ask: impl Fn(Settings) -> T) -> T {
        ask(Settings(&|name| Some(variables.iter().find(|pair| pair.0 == name)?.1.into())))
    }

    #[test]
    fn the_most_specific_variable_places_the_cache() {
        let mut variables = Vec::new();
        for (name, value, cache) in [
            ("HOME", "/me", "/me/.cache/huggingface/hub"),
            ("HF_HOME", "", "/me/.cache/huggingface/hub"),
            ("XDG_CACHE_HOME", "/caches", "/caches/huggingface/hub"),
            ("HF_HOME", "~/hf", "/me/hf/hub"),
            ("HUGGINGFACE_HUB_CACHE", "/old", "/old"),
            ("HF_HUB_CACHE", "/new", "/new"),
        ] {
            variables.insert(0, (name, value));
            assert_eq!(with(&variables, |settings| settings.cache()), PathBuf::from(cache));
        }
    }

    #[test]
    fn the_token_comes_from_a_variable_or_a_file_and_is_for_hugging_face_alone() {
        let home = tempfile::tempdir().unwrap();
        fs_err::write(home.path().join("token"), "saved\n").unwrap();
        fs_err::write(home.path().join("other"), "named").unwrap();
        let mut variables = Vec::new();
        for (name, value, wanted) in [
            ("HOME", home.path().to_str().unwrap(), None),
            ("HF_HOME", "~", Some("saved")),
            ("HF_TOKEN", " ", Some("saved")),
            ("HF_TOKEN_PATH", "~/other", Some("named")),
            ("HF_TOKEN", "given", Some("given")),
            ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", None),
        ] {
            variables.insert(0, (name, value));
            let token =
                |url: &str| with(&variables, |settings| settings.token_for(&url.parse().unwrap()));
            assert_eq!(token("https://huggingface.co/").as_deref(), wanted, "{name}");
            assert_eq!(token("http://huggingface.co"), None);
            assert_eq!(token("https://huggingface.co.example"), None);
        }
    }
}
