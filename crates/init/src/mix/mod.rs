//! Two corpora of one token budget from a base corpus, one of them with trajectories in it.
//!
//! The base is streamed twice: to sample it, and to write the sample. Only the trajectories are held in memory.

mod documents;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use datapalate_data::ColumnMap;
use datapalate_records::Error;
use datapalate_tasks::rng;
use rand::seq::SliceRandom;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use self::documents::{Document, Draw, Tokenizer};
use crate::folder::refuse_occupied;

pub struct Request {
    pub base: String,
    /// For the base's columns.
    pub map: ColumnMap,
    pub trajectories: String,
    /// By default, the most that both sources allow.
    pub tokens: Option<usize>,
    /// Of the budget, repeats included.
    pub share: f64,
    pub repeat: usize,
    /// Whose tokenizer counts.
    pub model: String,
    pub revision: Option<String>,
    pub seed: u64,
    pub out: PathBuf,
}

/// Tokens are those of the documents' text, without the one that training puts after each.
#[derive(Clone, Debug, Serialize)]
pub struct Manifest {
    pub format: u32,
    pub model: String,
    pub seed: u64,
    pub tokens: usize,
    /// As it came out, in whole tokens.
    pub share: f64,
    pub repeat: usize,
    pub distinct_trajectory_documents: usize,
    /// Those of them that were not cut.
    pub whole_trajectory_documents: usize,
    pub distinct_trajectory_tokens: usize,
    pub without: Corpus,
    pub with: Corpus,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Corpus {
    pub file: &'static str,
    pub sha256: String,
    pub documents: usize,
    pub tokens: usize,
    pub base_tokens: usize,
    pub trajectory_tokens: usize,
}

struct Writer {
    file: BufWriter<fs_err::File>,
    hash: Sha256,
    corpus: Corpus,
}

impl Writer {
    fn new(folder: &Path, file: &'static str) -> Result<Self, Error> {
        Ok(Self {
            corpus: Corpus { file, ..Corpus::default() },
            file: BufWriter::new(fs_err::File::create(folder.join(file))?),
            hash: Sha256::new(),
        })
    }

    fn write(&mut self, document: &Document, is_base: bool) -> Result<(), Error> {
        let category = if is_base { "base" } else { "trajectories" };
        let line = json!({"text": document.text, "category": category}).to_string() + "\n";
        self.file.write_all(line.as_bytes())?;
        self.hash.update(line);
        let Corpus { documents, tokens, base_tokens, trajectory_tokens, .. } = &mut self.corpus;
        (*documents, *tokens) = (*documents + 1, *tokens + document.tokens);
        *(if is_base { base_tokens } else { trajectory_tokens }) += document.tokens;
        Ok(())
    }

    fn finish(mut self) -> Result<Corpus, Error> {
        self.file.flush()?;
        Ok(Corpus { sha256: hex::encode(self.hash.finalize()), ..self.corpus })
    }
}

/// Writes `without.jsonl`, `with.jsonl` and `manifest.json`, all or none.
pub fn mix(request: &Request) -> Result<Manifest, Error> {
    let Request { share, repeat, seed, .. } = *request;
    if !(share > 0.0 && share < 1.0 && repeat > 0) {
        return Err(Error::Input(
            "--share must be above 0 and below 1, such as 0.016, and --repeat 1 or more".into(),
        ));
    }
    refuse_occupied(&request.out)?;
    let tokenizer = Tokenizer::load(&request.model, request.revision.as_deref())?;
    let trajectory_draw = Draw { source: &request.trajectories, map: &ColumnMap::default(), seed };
    let mut offered: Vec<Document> =
        tokenizer.read(trajectory_draw, |_| true)?.map(without_lot).collect::<Result<_, _>>()?;
    let most = most_tokens(request, offered.iter().map(|document| document.tokens).sum())?;
    let base = Draw { source: &request.base, map: &request.map, seed };
    let sample = tokenizer.sample(base, most)?;
    let budget = request.tokens.unwrap_or(sample.tokens.min(most));
    // A document that is cut may fall a token short, which the others then make up.
    let others = tokenizer.read(base, |lot| lot > sample.last_lot)?;
    let base = tokenizer.read(base, |lot| lot <= sample.last_lot)?.chain(others).map(without_lot);

    let (mut rng, mut chosen, mut uncut) = (rng("mix", &[seed]), Vec::new(), 0);
    let (wanted, mut distinct) = ((share * budget as f64 / repeat as f64).round() as usize, 0);
    offered.shuffle(&mut rng);
    for whole in &offered {
        let fitted = tokenizer.fitted(whole, wanted - distinct)?;
        let tokens = fitted.as_ref().map(|fitted| fitted.tokens);
        distinct += tokens.unwrap_or(0);
        uncut += usize::from(tokens == Some(whole.tokens));
        chosen.extend(fitted);
    }
    if distinct == 0 || distinct * repeat >= budget {
        return Err(Error::Input(format!(
            "{budget} tokens are too few for a share of {share} in {repeat} repeats; raise --tokens, or lower --repeat"
        )));
    }
    let copies = (0..repeat).flat_map(|_| {
        let mut pass: Vec<&Document> = chosen.iter().collect();
        pass.shuffle(&mut rng);
        pass
    });

    let out = std::path::absolute(&request.out)?;
    fs_err::create_dir_all(&out)?;
    let draft = tempfile::tempdir_in(&out)?;
    let [without, with] =
        write_corpora(request, &tokenizer, draft.path(), budget, base, copies, distinct * repeat)?;
    let manifest = Manifest {
        format: 1,
        model: request.model.clone(),
        seed,
        tokens: budget,
        share: with.trajectory_tokens as f64 / budget as f64,
        repeat,
        distinct_trajectory_documents: chosen.len(),
        whole_trajectory_documents: uncut,
        distinct_trajectory_tokens: distinct,
        without,
        with,
    };
    fs_err::write(draft.path().join("manifest.json"), format!("{:#}\n", json!(manifest)))?;
    for file in [manifest.without.file, manifest.with.file, "manifest.json"] {
        fs_err::rename(draft.path().join(file), out.join(file))?;
    }
    Ok(manifest)
}

fn without_lot(drawn: Result<(u64, Document), Error>) -> Result<Document, Error> {
    drawn.map(|(_, document)| document)
}

/// The budget, if the base can fill it.
fn most_tokens(request: &Request, offered: usize) -> Result<usize, Error> {
    let most = (offered as f64 * request.repeat as f64 / request.share) as usize;
    match request.tokens {
        Some(tokens) if tokens > most => Err(Error::Input(format!(
            "the trajectories have {offered} tokens, which at this share and repetition fill a budget of \
             {most}; lower --tokens or --share, or raise --repeat"
        ))),
        tokens => Ok(tokens.unwrap_or(most)),
    }
}

/// Writes both corpora in one pass. The base documents that give way, and the copies that take
/// their place, are spread evenly, since a base may be sorted by its sources.
fn write_corpora<'a>(
    request: &Request,
    tokenizer: &Tokenizer,
    folder: &Path,
    budget: usize,
    mut base: impl Iterator<Item = Result<Document, Error>>,
    copies: impl Iterator<Item = &'a Document>,
    copied: usize,
) -> Result<[Corpus; 2], Error> {
    let (mut without, mut with) =
        (Writer::new(folder, "without.jsonl")?, Writer::new(folder, "with.jsonl")?);
    let mut copies = copies.peekable();
    while without.corpus.tokens < budget || with.corpus.tokens < budget {
        let Some(whole) = base.next().transpose()? else {
            return Err(Error::Input(format!(
                "{} fills only {} of {budget} tokens; lower --tokens, or give a larger corpus",
                request.base,
                without
                    .corpus
                    .tokens
                    .min(with.corpus.tokens + copied - with.corpus.trajectory_tokens)
            )));
        };
        if let Some(fitted) = tokenizer.fitted(&whole, budget - without.corpus.tokens)? {
            without.write(&fitted, true)?;
        }
        let due = |total: usize| total as f64 * (without.corpus.tokens as f64 / budget as f64);
        let Corpus { base_tokens, .. } = with.corpus;
        if (base_tokens as f64) < due(budget - copied)
            && let Some(fitted) = tokenizer.fitted(&whole, budget - copied - base_tokens)?
        {
            with.write(&fitted, true)?;
        }
        while let Some(copy) = copies
            .next_if(|copy| (with.corpus.trajectory_tokens + copy.tokens / 2) as f64 <= due(copied))
        {
            with.write(copy, false)?;
        }
    }
    Ok([without.finish()?, with.finish()?])
}
