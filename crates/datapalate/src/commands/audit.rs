//! `audit`.

use std::path::{Path, PathBuf};

use clap::Args;
use datapalate_audit::{Cleaned, File, clean, refuse_unsuited};
use datapalate_lab::Bench;
use datapalate_lab::compare::{Comparing, without_copies};
use datapalate_records::Error;
use datapalate_records::audit::{self, Counts, Proof};
use datapalate_records::comparison::{self, Options};
use datapalate_report::{PAGE_OPENING, audit_csv, audit_page};
use datapalate_tasks::{Dataset, Leakage, Split};

use super::compare::finished;
use super::pages::refuse_foreign;
use crate::Context;
use crate::flags::values::refuse;
use crate::flags::{Effort, Mapping, Training};
use crate::writing::{write, write_new};

const PAGE: &str = "review.html";
const SCORES: &str = "scores.csv";

#[derive(Args, Clone, Default)]
#[command(after_help = "Examples:\n  datapalate audit my-task train.csv --out audited\n  \
    datapalate audit my-task train.jsonl --out audited --no-proof")]
pub struct Audit {
    pub task: String,
    /// The dataset: a file, a folder, a glob or hf://datasets/… It is never changed
    #[arg(value_name = "FILE")]
    pub file: String,
    /// A folder for the cleaned file, the removed and changed rows, every row's scores, and a page
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Do not train on the cleaned file to see whether it is better
    #[arg(long, conflicts_with_all = ["seeds", "minutes"])]
    pub no_proof: bool,
    /// The column that names a row's source; rows of one source never judge each other
    #[arg(long, value_name = "COLUMN")]
    pub group: Option<String>,
    #[command(flatten)]
    pub effort: Effort,
    #[command(flatten)]
    pub mapping: Mapping,
    #[command(flatten)]
    pub training: Training,
}

impl Audit {
    pub fn execute(self, context: &Context) -> Result<audit::Audit, Error> {
        let (map, options) =
            (self.mapping.parse()?, self.effort.options(self.training.seeds.first())?);
        self.refuse_unsafe_folder()?;
        let bench = self.training.bench(&self.task, context)?;
        refuse_unsuited(bench.task.kind.info())?;
        let file = File::read(&bench, &self.file, &map, self.group.as_deref())?;
        file.refuse_unwritable(&bench)?;
        let copies = self.copies(&bench, &file)?;
        fs_err::create_dir_all(&self.out)?;

        bench.lab.progress.announce(
            &format!("Auditing {} rows", file.dataset.rows.len()),
            1.0,
            false,
        );
        let Cleaned { rows, trusted_rows, plan, tried, mut notes, outputs } =
            clean(&bench, &file, options.seed)?;
        let files = outputs.files.into_iter().chain([(SCORES.into(), audit_csv(&rows)?)]);
        write_new(&Vec::from_iter(files.map(|(name, content)| (self.out.join(name), content))))?;

        let path = |name: &Path| self.out.join(name).display().to_string();
        let [cleaned, removed, changed] = outputs.names.each_ref().map(|name| path(name));
        let name = Path::new(&self.file)
            .file_name()
            .map_or(self.file.clone(), |it| it.display().to_string());
        let of_whole = file.check.warnings.iter().filter(|warning| warning.line.is_none());
        notes.extend(of_whole.map(|warning| format!("{name}: {}.", warning.message)));
        notes.extend(copies);
        let mut audit = audit::Audit {
            conditions: bench.conditions.clone(),
            file: name,
            proof: None,
            control: None,
            comparison: None,
            compared: None,
            counts: Counts::of(&rows),
            scores: path(SCORES.as_ref()),
            report: path(PAGE.as_ref()),
            trusted_rows,
            plan,
            tried,
            notes,
            cleaned,
            removed,
            changed,
            rows,
        };
        // The rows can be reviewed while the proof is trained.
        write(audit.report.as_ref(), audit_page(&audit).as_bytes())?;
        if !self.no_proof {
            self.prove(&mut audit, &bench, [outputs.dataset, file.dataset], options, context)?;
            write(audit.report.as_ref(), audit_page(&audit).as_bytes())?;
        }
        Ok(audit)
    }

    /// A note on rows that copy items. They may leave none for the proof, which is best known now.
    fn copies(&self, bench: &Bench, file: &File) -> Result<Option<String>, Error> {
        let leakage = Leakage::find(&bench.task, &file.dataset.rows);
        if !self.no_proof {
            without_copies(&bench.task, &[Split::Target], &[(&self.file, &leakage)])?;
        }
        let count = leakage.items().len();
        Ok((count > 0).then(|| {
            format!("The file copies {count} of the evaluation items. Those rows stay, and a proof leaves those items out.")
        }))
    }

    fn refuse_unsafe_folder(&self) -> Result<(), Error> {
        refuse(&[
            (self.out.as_os_str().is_empty(), "name a folder for the results with --out"),
            (self.out.exists() && !self.out.is_dir(), "--out names a file; give it a folder"),
        ])?;
        let [input, out] = [Path::new(&self.file), &self.out].map(std::path::absolute);
        let (input, out) = (input?, out?);
        let is_globbed = !input.exists() && self.file.contains('*') && input.parent() == Some(&out);
        refuse(&[(
            out.starts_with(&input) || is_globbed,
            "--out lies inside the folder that is audited, and would become part of it; choose another",
        )])?;
        refuse_foreign(&self.out.join(PAGE), PAGE_OPENING.as_bytes(), "--out")
    }

    fn prove(
        &self,
        audit: &mut audit::Audit,
        bench: &Bench,
        [cleaned, original]: [Dataset; 2],
        options: Options,
        context: &Context,
    ) -> Result<(), Error> {
        let Counts { changed, removed, .. } = audit.counts;
        if changed + removed == 0 {
            (audit.proof, audit.control) = (Some(Proof::of_equals()), Some(Proof::of_equals()));
            return Ok(());
        }
        let side = |name: String, dataset: Dataset, less_random_rows| {
            let sha256 = dataset.sha256.clone();
            (comparison::File { name, sha256, less_random_rows, warnings: Vec::new() }, dataset)
        };
        // With no row removed, the control is the original.
        let control = (removed > 0).then(|| {
            side(format!("the original less {removed} random rows"), original.clone(), removed)
        });
        let sides =
            [side("The cleaned file".into(), cleaned, 0), side("the original".into(), original, 0)];
        bench.lab.progress.restart();
        bench
            .lab
            .progress
            .note(&format!("The cleaned file is {}. Now for the proof.", audit.cleaned));
        let (options, site) = (Options { is_proof: true, ..options }, self.training.site.site());
        let comparing =
            Comparing::new(bench, sides.into_iter().chain(control).collect(), options, site)?;
        let kept = finished(bench, comparing, context.shown)?;
        audit.proof = kept.result.pairs.first().map(Proof::from);
        audit.control = kept.result.pairs.last().map(Proof::from);
        (audit.comparison, audit.compared) = (kept.id, Some(kept.result));
        Ok(())
    }
}
