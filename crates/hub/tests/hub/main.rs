//! Downloads, the cache and each failure, against a mock hub on loopback.

mod mock;

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use datapalate_hub::host::key_variable;
use datapalate_hub::{Error, Hub};
use serde_json::json;
use tempfile::TempDir;

use crate::mock::{Answer, Mock, State, hash};

const MODEL: [(&str, &str); 5] = [
    ("config.json", "config"),
    ("tokenizer.json", "tokenizer"),
    ("chat_template.jinja", "template"),
    ("model.safetensors", "weights"),
    ("pytorch_model.bin", "other weights"),
];

fn names(folder: &Path) -> Vec<String> {
    let entries = fs_err::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, is_input: bool, words: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
    assert_eq!(error.is_input(), is_input, "{error}");
}

/// `fault` is the switch that spoils the weights' first download.
fn assert_recovers(fault: fn(&mut State) -> &mut Option<&'static str>, words: &str) {
    let mock = Mock::new(&MODEL);
    *fault(&mut mock.state.lock().unwrap()) = Some("model.safetensors");
    assert_fails(mock.model("us/it"), false, words);
    *fault(&mut mock.state.lock().unwrap()) = None;
    let weights = mock.model("us/it").unwrap().join("model.safetensors");
    assert_eq!(fs_err::read_to_string(weights).unwrap(), "weights");
}

#[test]
fn a_cut_download_is_never_used_and_the_next_try_completes_it() {
    assert_recovers(|state| &mut state.cut, "us/it");
}

#[test]
fn a_model_is_downloaded_once_and_then_needs_no_network() {
    let mock = Mock::new(&MODEL);
    let heard = RefCell::new(Vec::new());
    let folder = mock
        .hub
        .model_dir("us/it", None, &|name| heard.borrow_mut().push(name.to_owned()))
        .unwrap();
    let wanted = ["chat_template.jinja", "config.json", "model.safetensors", "tokenizer.json"];
    assert_eq!(names(&folder), wanted);
    heard.borrow_mut().sort();
    assert_eq!(*heard.borrow(), wanted);
    let commit = hash(&mock.state.lock().unwrap().files);
    assert_eq!(folder, mock.hub.cache.join("models--us--it/snapshots").join(&commit));
    assert_eq!(fs_err::read_to_string(folder.join("model.safetensors")).unwrap(), "weights");

    mock.take_requests();
    assert_eq!(mock.model("us/it").unwrap(), folder);
    assert_eq!(mock.hub.tokenizer_dir("us/it", Some(&commit)).unwrap(), folder);
    assert_eq!(mock.take_requests(), [""; 0]);
}

#[test]
fn the_configuration_and_tokenizer_come_without_the_weights() {
    let mock = Mock::new(&MODEL);
    let config = mock.hub.model_file("us/it", None, "config.json").unwrap();
    assert_eq!(names(config.parent().unwrap()), ["config.json"]);
    let folder = mock.hub.tokenizer_dir("us/it", None).unwrap();
    assert_eq!(names(&folder), ["chat_template.jinja", "config.json", "tokenizer.json"]);
}

#[test]
fn shards_follow_the_index_but_not_out_of_the_snapshot() {
    let sharded = |second: &str| {
        let index =
            json!({"weight_map": {"a": "1.safetensors", "b": second, "c": second}}).to_string();
        let shards =
            [("1.safetensors", "one"), ("2.safetensors", "two"), ("3.safetensors", "unused")];
        Mock::new(&[&MODEL[..2], &shards, &[("model.safetensors.index.json", &index)]].concat())
    };
    let mock = sharded("2.safetensors");
    assert_eq!(
        names(&mock.model("us/it").unwrap())[..3],
        ["1.safetensors", "2.safetensors", "config.json"]
    );
    assert_fails(sharded("../../refs/main").model("us/it"), true, "has no `../../refs/main`");
}

#[test]
fn offline_uses_a_cache_that_does_not_record_absent_files() {
    let mut mock = Mock::new(&MODEL);
    mock.hub.offline = true;
    assert_fails(mock.model("us/it"), false, "HF_HUB_OFFLINE");
    assert_eq!(mock.take_requests(), [""; 0]);

    mock.hub.offline = false;
    let folder = mock.model("us/it").unwrap();
    fs_err::remove_dir_all(mock.hub.cache.join("models--us--it/.no_exist")).unwrap();
    mock.hub.offline = true;
    assert_eq!(mock.model("us/it").unwrap(), folder);
}

#[test]
fn an_error_page_is_not_kept_as_the_file() {
    assert_recovers(|state| &mut state.failing, "cannot download");
}

#[test]
fn each_failure_has_its_own_message() {
    let mut mock = Mock::new(&MODEL[..3]);
    assert_fails(mock.model("us/typo"), true, "us/typo was not found");
    assert_fails(mock.model("us/gated"), true, "accept its terms");
    assert_fails(mock.model("us/blocked"), true, "refuses access");
    assert_fails(mock.model("./us/it"), true, "no model folder");
    assert_fails(mock.hub.model_dir("us/it", Some("v9"), &|_| {}), true, "no revision `v9`");
    assert_fails(mock.model("us/it"), true, "no safetensors weights");

    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    mock.hub.endpoint = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    assert_fails(mock.model("us/other"), false, "check the network");
}

#[test]
fn a_local_folder_is_used_as_it_is() {
    let (mock, folder) = (Mock::new(&[]), TempDir::new().unwrap());
    let name = folder.path().to_str().unwrap();
    assert_fails(mock.model(name), true, "no safetensors weights");
    assert_fails(mock.hub.model_file(name, None, "config.json"), true, "has no `config.json`");
    fs_err::write(folder.path().join("model.safetensors"), "").unwrap();
    assert_eq!(mock.model(name).unwrap(), folder.path());
    assert_eq!(mock.take_requests(), [""; 0]);
}

#[test]
fn a_data_set_is_named_by_file_folder_or_glob() {
    let mock = Mock::new(&[
        ("README.md", "about"),
        ("dataset_infos.json", "sizes"),
        ("data/test.jsonl", "test"),
        ("data/train-0.jsonl", "zero"),
        ("data/train-1.jsonl", "one"),
        ("database/more.csv.gz", "more"),
    ]);
    assert_eq!(mock.dataset("us/it/data/test.jsonl").unwrap(), ["test"]);
    assert_eq!(mock.dataset("us/it/data/").unwrap(), ["test", "zero", "one"]);
    assert_eq!(mock.dataset("us/it@main/data/train-*").unwrap(), ["zero", "one"]);
    assert_eq!(mock.dataset("us/it@refs/convert/parquet/**/*.gz").unwrap(), ["more"]);
    assert_eq!(mock.dataset("us/it").unwrap(), ["test", "zero", "one", "more"]);
    assert_fails(mock.dataset("us/it/*.jsonl"), true, "has no `*.jsonl`");
    assert_fails(mock.dataset("us/it/data/dev.jsonl"), true, "has no `data/dev.jsonl`");
    assert_fails(mock.dataset("us/typo/data"), true, "us/typo was not found");
    assert_fails(mock.dataset("us"), true, "OWNER/NAME");
}

#[test]
fn shards_never_come_from_a_stale_or_partial_cache() {
    let mut mock = Mock::new(&[("a.jsonl", "old a"), ("b.jsonl", "old b")]);
    mock.dataset("us/it/a.jsonl").unwrap();
    mock.hub.offline = true;
    assert_eq!(mock.dataset("us/it/a.jsonl").unwrap(), ["old a"]);
    assert_fails(mock.dataset("us/it/*.jsonl"), false, "HF_HUB_OFFLINE");

    mock.hub.offline = false;
    mock.state
        .lock()
        .unwrap()
        .files
        .values_mut()
        .for_each(|text| *text = text.replace("old", "new"));
    assert_eq!(mock.dataset("us/it/*.jsonl").unwrap(), ["new a", "new b"]);
}

#[test]
fn an_encoder_comes_with_the_files_that_decide_its_embeddings() {
    let encoder = [("config.json", r#"{"model_type": "bert"}"#), MODEL[1], MODEL[3]];
    let extras = [("modules.json", "modules"), ("1_Pooling/config.json", "pooling")];
    for extras in [extras.as_slice(), &[]] {
        let mock = Mock::new(&[encoder.as_slice(), extras].concat());
        let folder = mock.model("us/it").unwrap();
        for (name, text) in extras {
            assert_eq!(fs_err::read_to_string(folder.join(name)).unwrap(), *text);
        }
        mock.take_requests();
        assert_eq!((mock.model("us/it").unwrap(), mock.take_requests()), (folder, Vec::new()));
    }
}

#[cfg(unix)]
#[test]
fn the_cache_is_laid_out_as_python_does_it_and_holds_each_content_once() {
    let mock = Mock::new(&[("config.json", "same"), ("deep/copy.json", "same")]);
    let commit = hash(&mock.state.lock().unwrap().files);
    for (name, up) in [("config.json", "../.."), ("deep/copy.json", "../../..")] {
        let path = mock.hub.model_file("us/it", None, name).unwrap();
        assert_eq!(path, mock.root().join("snapshots").join(&commit).join(name));
        assert_eq!(
            fs_err::read_link(path).unwrap(),
            Path::new(up).join("blobs").join(hash("same"))
        );
    }
    assert_eq!(names(&mock.root().join("blobs")), [hash("same")]);
    assert_eq!(names(&mock.root().join("refs")), ["main"]);
    assert_eq!(fs_err::read_to_string(mock.root().join("refs/main")).unwrap(), commit);
    let mut downloads = mock.take_requests();
    downloads.retain(|request| request.starts_with("GET"));
    assert_eq!(downloads, [format!("GET /us/it/resolve/{commit}/config.json HTTP/1.1")]);
}

/// As the Hub answers for a large file: it describes it, and sends on to its storage.
fn stored_at(location: &str, size: usize) -> Option<Answer> {
    let headers = format!(
        "Location: {location}\r\nX-Repo-Commit: abc\r\nETag: \"pointer\"\r\n\
         X-Linked-ETag: W/\"large\"\r\nX-Linked-Size: {size}\r\n"
    );
    Some((302, headers, "see there".into()))
}

fn storage(content: &'static str) -> Mock {
    let storage = Mock::new(&[]);
    storage.answer_first(move |request| {
        Some(if request.contains("/twice") {
            (302, "Location: /file\r\n".into(), String::new())
        } else {
            (200, "ETag: \"storage\"\r\n".into(), content.into())
        })
    });
    storage
}

#[test]
fn a_large_file_of_a_renamed_model_comes_from_its_storage_and_must_have_its_size() {
    let (mock, storage) = (Mock::new(&[]), storage("large"));
    let announce = |size| {
        let url = storage.hub.endpoint.clone();
        mock.answer_first(move |request| match request.contains("/us/it/") {
            true => Some((307, "Location: /us/new/resolve/main/file\r\n".into(), String::new())),
            false => stored_at(&url, size),
        })
    };
    announce(6);
    assert_fails(mock.config(), false, "received 5 bytes for a file of 6");
    assert_eq!(names(&mock.root().join("blobs")), [""; 0]);
    announce(5);
    // As a download that was killed leaves it.
    fs_err::write(mock.root().join("blobs/large.incomplete"), "something longer").unwrap();
    assert_eq!(mock.config().unwrap(), "large");
    assert_eq!(names(&mock.root().join("blobs")), ["large"]);
}

#[test]
fn a_description_that_cannot_name_a_file_is_refused() {
    let mock = Mock::new(&MODEL);
    for (status, headers, words) in [
        (200, "ETag: \"a\"\r\n", "no usable X-Repo-Commit"),
        (200, "ETag: \"a\"\r\nX-Repo-Commit: ..\r\n", "no usable X-Repo-Commit"),
        (200, "ETag: \"../a\"\r\nX-Repo-Commit: abc\r\n", "no usable ETag"),
        (307, "Location: /us/it/again\r\n", "too many redirects"),
    ] {
        mock.answer_first(move |_| Some((status, headers.into(), "text".into())));
        assert_fails(mock.config(), false, words);
    }
    assert_fails(mock.hub.model_file("us/it", Some("../v1"), "a"), true, "no revision `../v1`");
    assert_eq!(names(&mock.hub.cache), [""; 0]);
}

#[test]
fn a_busy_hub_is_waited_for_as_it_asks_but_not_for_ever() {
    let mock = Mock::new(&MODEL);
    let fail = |status, headers: &str, times| {
        let mut failures = std::iter::repeat_n((status, headers.to_owned(), String::new()), times);
        mock.answer_first(move |_| failures.next());
    };
    fail(503, "", 5);
    assert_fails(mock.config(), false, "503 Service Unavailable");
    fail(429, "RateLimit: \"resolvers\";r=0;t=4000\r\n", 1);
    assert_fails(mock.config(), false, "rate limit");
    fail(429, "RateLimit: \"resolvers\";r=0;t=1\r\n", 1);
    let start = std::time::Instant::now();
    assert_eq!(mock.config().unwrap(), "config");
    assert!(start.elapsed() > Duration::from_secs(1));
}

#[test]
fn a_bad_token_does_not_stop_public_files_and_is_named_for_the_others() {
    if let Some(hub) = hub_of_second_run() {
        hub.model_file("us/it", None, "config.json").unwrap();
        assert_fails(hub.model_file("us/private", None, "config.json"), true, "accept your token");
        return;
    }
    let mock = Mock::new(&MODEL);
    let variable = key_variable(&mock.hub.endpoint.parse().unwrap());
    again(&[("HF_ENDPOINT", &mock.hub.endpoint), (&variable, "expired")]);
}

#[test]
fn a_single_file_follows_its_branch_unless_a_commit_is_named() {
    let mock = Mock::new(&[("a.jsonl", "old")]);
    let commit = hash(&mock.state.lock().unwrap().files);
    assert_eq!(mock.dataset("us/it/a.jsonl").unwrap(), ["old"]);
    mock.state.lock().unwrap().files.insert("a.jsonl".into(), "new".into());
    assert_eq!(mock.dataset("us/it/a.jsonl").unwrap(), ["new"]);
    mock.take_requests();
    assert_eq!(mock.dataset(&format!("us/it@{commit}/a.jsonl")).unwrap(), ["old"]);
    assert_eq!(mock.take_requests(), [""; 0]);
}

#[test]
fn subsets_and_splits_that_the_readme_declares_are_never_joined() {
    let with = |configs: &str| {
        let readme = format!("---\nlicense: mit\nconfigs:\n{configs}\n---\n# It");
        let files =
            [("data.csv", "data"), ("en/a.csv", "en"), ("fr/a.csv", "fr"), ("holdout.csv", "held")];
        Mock::new(&[&files[..], &[("README.md", &readme)]].concat())
    };
    let splits = with(
        "- config_name: default\n  data_files:\n  - {split: train, path: data.csv}\n  - {split: test, path: [holdout.csv]}",
    );
    assert_fails(
        splits.dataset("us/it"),
        true,
        "holdout.csv (default, test), data.csv (default, train)",
    );
    let languages = "- {config_name: en, data_files: 'en/*'}\n- config_name: fr\n  data_dir: fr";
    assert_fails(with(languages).dataset("us/it"), true, "en/* (en, train), fr/* (fr, train)");
    let with_default = with(&format!("{languages}\n  default: true"));
    assert_eq!(with_default.dataset("us/it").unwrap(), ["fr"]);
    assert_eq!(with_default.dataset("us/it/en").unwrap(), ["en"]);
    assert_eq!(with_default.dataset("us/it/*/a.csv").unwrap(), ["en", "fr"]);
}

#[test]
fn names_are_escaped_below_an_endpoint_that_has_a_path() {
    let mut mock = Mock::new(&[("a%20b/%23%3F%25.json", "odd")]);
    mock.hub.endpoint += "/mirror/";
    let path = mock.hub.model_file("us/it", Some("refs/convert/parquet"), "a b/#?%.json").unwrap();
    assert!(path.ends_with("a b/#?%.json") && path.is_file());
    assert!(mock.take_requests()[0].starts_with("HEAD /mirror/us/it/resolve/refs%2Fconvert%2F"));
    assert!(mock.root().join("refs/refs/convert/parquet").is_file());
}

/// A page of a list with one file and one folder.
fn page(file: &str, next: Option<&str>) -> Option<Answer> {
    let link = next.map(|url| format!("Link: </first>; rel=\"prev\", <{url}>; rel=\"next\"\r\n"));
    let entries = json!([{"type": "file", "path": file}, {"type": "directory", "path": "d.jsonl"}]);
    Some((200, link.unwrap_or_default(), entries.to_string()))
}

#[test]
fn a_list_is_read_to_its_last_page() {
    let mock = Mock::new(&[("a.jsonl", "a"), ("b.jsonl", "b")]);
    let end_with = |last: Option<Answer>| {
        mock.answer_first(move |request| match request.split(' ').nth(1)? {
            "/api/datasets/us/it/tree/main?recursive=true" => page("b.jsonl", Some("/more?at=1,2")),
            "/more?at=1,2" => last.clone(),
            _ => None,
        })
    };
    end_with(page("a.jsonl", None));
    assert_eq!(mock.dataset("us/it").unwrap(), ["a", "b"]);
    end_with(page("a.jsonl", Some("/more?at=1,2")));
    assert_fails(mock.dataset("us/it"), false, "runs in a circle");
    end_with(Some((200, String::new(), "<html>".into())));
    assert_fails(mock.dataset("us/it"), false, "list of files is damaged");
}

#[test]
fn a_download_waits_for_the_holder_of_the_lock_but_not_for_ever() {
    let mock = Mock::new(&MODEL);
    let locks = mock.hub.cache.join(".locks/models--us--it");
    fs_err::create_dir_all(&locks).unwrap();
    let lock = std::fs::File::create(locks.join(hash("config") + ".lock")).unwrap();
    lock.lock().unwrap();
    assert_fails(mock.config(), false, "another process is downloading");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| mock.config());
        std::thread::sleep(Duration::from_millis(300));
        fs_err::write(mock.root().join("blobs").join(hash("config")), "theirs").unwrap();
        lock.unlock().unwrap();
        assert_eq!(waiting.join().unwrap().unwrap(), "theirs");
    });
}

/// Runs the calling test again, in a process with these variables, one of which is `HF_ENDPOINT`.
fn again(variables: &[(&str, &str)]) {
    let cache = TempDir::new().unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .envs([("HUB_TEST_AGAIN", "1"), ("HF_HUB_OFFLINE", "0")])
        .env("HF_HUB_CACHE", cache.path())
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains(" 1 passed"), "{text}");
}

fn hub_of_second_run() -> Option<Hub> {
    std::env::var_os("HUB_TEST_AGAIN").map(|_| Hub::from_env())
}

#[test]
fn a_key_goes_to_its_mirror_alone_and_the_token_to_no_mirror() {
    if let Some(hub) = hub_of_second_run() {
        assert_fails(hub.model_file("us/it", None, "twice"), false, "token to another host");
        hub.model_file("us/it", None, "once").unwrap();
        assert_fails(hub.dataset_files("hf://datasets/us/it"), false, "list of files is damaged");
        return;
    }
    let (mock, storage) = (Mock::new(&[]), storage("large"));
    let url = storage.hub.endpoint.clone();
    mock.answer_first(move |request| match request {
        _ if request.contains("/tree/") => page("a.jsonl", Some(&url)),
        _ if request.contains("/twice") => stored_at(&format!("{url}/twice"), 5),
        _ => stored_at(&url, 5),
    });
    let variable = key_variable(&mock.hub.endpoint.parse().unwrap());
    again(&[("HF_ENDPOINT", &mock.hub.endpoint), ("HF_TOKEN", "secret"), (&variable, "mine")]);
    let [mirror, storage] = [mock, storage].map(|mock| mock.state.lock().unwrap().headers.clone());
    assert!(mirror.contains("bearer mine") && !mirror.contains("secret"), "{mirror}");
    assert!(storage.contains("datapalate/") && !storage.contains("bearer"), "{storage}");
}

#[test]
fn the_time_limit_is_on_silence_and_not_on_the_whole_download() {
    if let Some(hub) = hub_of_second_run() {
        assert_fails(hub.model_file("us/it", None, "stalls"), false, "timed out");
        hub.model_file("us/it", None, "trickles").unwrap();
        return;
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let serve_slowly = |mut stream: TcpStream| {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: String = lines.take_while(|line| !line.is_empty()).collect();
        let headers = "ETag: a\r\nX-Repo-Commit: b\r\nContent-Length: 30\r\nConnection: close";
        write!(stream, "HTTP/1.1 200 -\r\n{headers}\r\n\r\n").unwrap();
        let pause = Duration::from_millis(if request.contains("stalls") { 20_000 } else { 100 });
        for _ in 0..if request.starts_with("GET") { 30 } else { 0 } {
            std::thread::sleep(pause);
            let _ = stream.write(b".");
        }
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || serve_slowly(stream));
        }
    });
    again(&[("HF_ENDPOINT", &endpoint), ("HF_HUB_DOWNLOAD_TIMEOUT", "2")]);
}
