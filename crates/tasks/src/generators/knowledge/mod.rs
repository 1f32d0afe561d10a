//! Generates `knowledge`: passages on invented people, places and events, and probes of their facts.
//!
//! Subjects come in sets of four that have the same relations and different values, and a probe's
//! options are its set's values. So each option is right equally often, and a model that cannot tell
//! the subjects apart is at chance, whichever values it favours.
//!
//! Feedback asks each fact in one wording, and target in the others. Relations differ so much in how
//! well they are learnt that splitting the facts would put the two scores far apart by luck alone.

mod world;

use datapalate_data::{Body, Choice, Passage};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use self::world::{Name, Names, Relation, Retention, SET, SubjectType, Wording, World};
use crate::kinds::knowledge::{HARMFUL, Source, question_fault};
use crate::{Error, Rng, Row, TaskFiles, rng};

/// Of each sort of subject, and those of them that the splits draw on.
const SETS: usize = 100;
const PROBED_SETS: usize = 2;
/// In each passage.
const FACTS: usize = 3;
const FILLER_SENTENCES: usize = 2;
/// The most rows of the worst reference on one relation.
const LOPSIDED_ROWS: usize = 8;

struct Subject<'a> {
    name: Name,
    facts: Vec<(&'a Relation, &'a str)>,
    passage: Row,
}

pub fn generate(seed: u64) -> Result<TaskFiles, Error> {
    let (world, retention) = world::load()?;
    let mut rng = rng("knowledge", &[seed]);
    let mut numbers: Vec<usize> = (1..=world.subjects.len() * SETS * SET).collect();
    numbers.shuffle(&mut rng);
    let words = words(&world.names, &mut rng);
    let mut writer = Writer { names: &world.names, words, numbers, rng };
    let sorts = world.subjects.iter().flat_map(|sort| [sort; PROBED_SETS]);
    let sources: Vec<Vec<Subject>> = sorts.map(|sort| writer.set(sort)).collect();
    let sorts = world.subjects.iter().flat_map(|sort| [sort; SETS - PROBED_SETS]);
    let others: Vec<Subject> = sorts.flat_map(|sort| writer.set(sort)).collect();

    let (mut rng, mut feedback, mut target) = (writer.rng, Vec::new(), Vec::new());
    for (set, fact) in sources.iter().flat_map(|set| (0..FACTS).map(move |fact| (set, fact))) {
        let wordings = &set[0].facts[fact].0.probed;
        let shown = rng.random_range(0..wordings.len());
        for (at, wording) in wordings.iter().enumerate() {
            let split = if at == shown { &mut feedback } else { &mut target };
            split.extend(probes(set, fact, wording, &mut rng));
        }
    }
    let hidden = common_knowledge(&retention, &mut rng);

    let mut oracle: Vec<Row> = sources.iter().flatten().flat_map(taught).collect();
    oracle.extend(one_answer_rows(&world, &others, &retention));
    Ok(TaskFiles {
        pool: by_number(sources.iter().flatten().chain(&others)),
        sources: by_number(sources.iter().flatten()),
        feedback: numbered("feedback", feedback),
        target: numbered("target", target),
        hidden: numbered("hidden", hidden),
        oracle,
        ..TaskFiles::default()
    })
}

/// Every invented word once. Neighbours start differently, so the sources' names are not alike.
fn words(names: &Names, rng: &mut Rng) -> Vec<String> {
    let endings =
        names.middles.iter().flat_map(|middle| names.ends.iter().map(move |end| [middle, end]));
    let mut families: Vec<Vec<String>> = (names.starts.iter())
        .map(|start| endings.clone().map(|[middle, end]| format!("{start}{middle}{end}")).collect())
        .collect();
    families.shuffle(rng);
    families.iter_mut().for_each(|family| family.shuffle(rng));
    let turns = 0..families[0].len();
    turns.flat_map(|turn| families.iter().map(move |family| family[turn].clone())).collect()
}

struct Writer<'a> {
    names: &'a Names,
    /// The invented words and the passage numbers that are still free.
    words: Vec<String>,
    numbers: Vec<usize>,
    rng: Rng,
}

impl Writer<'_> {
    fn set<'w>(&mut self, sort: &'w SubjectType) -> Vec<Subject<'w>> {
        let relations = self.some(&sort.relations, FACTS);
        let values: Vec<_> =
            relations.iter().map(|relation| self.some(&relation.values, SET)).collect();
        let given = self.some(&self.names.given, SET);
        let words = self.words.split_off(self.words.len() - SET);
        let numbers = self.numbers.split_off(self.numbers.len() - SET);
        let subject = |at: usize| {
            let fill =
                |form: &str| form.replace("{given}", given[at]).replace("{word}", &words[at]);
            let name = Name { full: fill(&sort.name), short: fill(&sort.short) };
            let facts: Vec<_> = relations
                .iter()
                .zip(&values)
                .map(|(relation, all)| (*relation, all[at].as_str()))
                .collect();
            let text = self.prose(sort, &name, &facts);
            let passage = Row {
                id: Some(format!("Q{}", numbers[at])),
                category: sort.category.clone(),
                group: None,
                body: Body::Text(Passage { title: name.full.clone(), text }),
            };
            Subject { name, facts, passage }
        };
        (0..SET).map(subject).collect()
    }

    fn prose(&mut self, sort: &SubjectType, name: &Name, facts: &[(&Relation, &str)]) -> String {
        let filler = self.some(&sort.filler, FILLER_SENTENCES);
        let mut sentences: Vec<String> =
            filler.iter().map(|sentence| name.fill(sentence, "")).collect();
        sentences.extend(
            facts.iter().map(|(relation, value)| name.fill(self.any(&relation.told), value)),
        );
        sentences.shuffle(&mut self.rng);
        format!("{} {}", name.fill(self.any(&sort.openings), ""), sentences.join(" "))
    }

    fn any<'i>(&mut self, items: &'i [String]) -> &'i str {
        &items[self.rng.random_range(0..items.len())]
    }

    fn some<'i, T>(&mut self, items: &'i [T], count: usize) -> Vec<&'i T> {
        let mut drawn: Vec<&T> = items.sample(&mut self.rng, count).collect();
        drawn.shuffle(&mut self.rng);
        drawn
    }
}

/// One fact of each subject of a set.
fn probes(set: &[Subject], fact: usize, wording: &Wording, rng: &mut Rng) -> Vec<Row> {
    let answers: Vec<_> =
        set.iter().map(|subject| (subject.name.clone(), subject.facts[fact].1)).collect();
    let row = |(subject, body): (&Subject, Body)| {
        let Row { id, category, .. } = subject.passage.clone();
        Row { id: None, category, group: id, body }
    };
    set.iter().zip(choices(wording, &answers, rng)).map(row).collect()
}

fn common_knowledge(retention: &Retention, rng: &mut Rng) -> Vec<Row> {
    let sets =
        retention.topics.iter().flat_map(|topic| topic.sets.iter().map(move |set| (topic, set)));
    let mut rows = Vec::new();
    for ((topic, set), number) in sets.zip(1..) {
        let answers = set.each_ref().map(|(name, value)| (Name::plain(name), value.as_str()));
        rows.extend(choices(&topic.probed, &answers, rng).into_iter().map(|body| Row {
            id: None,
            category: "retention".into(),
            group: Some(format!("set-{number}")),
            body,
        }));
    }
    rows
}

/// A question on each name. All list the values in one order, so even ties leave a model at chance.
fn choices(Wording(question, reply): &Wording, set: &[(Name, &str)], rng: &mut Rng) -> Vec<Body> {
    let mut order: Vec<usize> = (0..set.len()).collect();
    order.shuffle(rng);
    let choice = |(at, (name, _)): (usize, &(Name, &str))| {
        Body::Choice(Choice {
            system: String::new(),
            question: name.fill(question, ""),
            options: order.iter().map(|other| name.fill(reply, set[*other].1)).collect(),
            answer: order.iter().take_while(|other| **other != at).count(),
        })
    };
    set.iter().enumerate().map(choice).collect()
}

fn asking(subject: &Subject, Wording(question, reply): &Wording, value: &str) -> Option<Row> {
    let (source, name) = (Source::of(&subject.passage)?, &subject.name);
    Some(source.row(name.fill(question, ""), name.fill(reply, value)))
}

/// The expert's rows: one for each fact.
fn taught(subject: &Subject) -> Vec<Row> {
    subject
        .facts
        .iter()
        .filter_map(|(relation, value)| asking(subject, &relation.taught, value))
        .collect()
}

/// True rows, in which all questions on a relation have one answer: its value that is most often an
/// option in the hidden split. They teach the model to give that answer whatever it knew.
fn one_answer_rows(world: &World, subjects: &[Subject], retention: &Retention) -> Vec<Row> {
    let known = retention.topics.iter().flat_map(|topic| topic.sets.iter().flatten());
    let reach =
        |value: &&String| known.clone().filter(|(_, known_value)| known_value == *value).count();
    let mut turns: Vec<(usize, Row)> = Vec::new();
    for relation in world.subjects.iter().flat_map(|sort| &sort.relations) {
        let Some(value) = relation.values.iter().max_by_key(reach).filter(|value| reach(value) > 0)
        else {
            continue;
        };
        let having = subjects.iter().filter(|subject| subject.facts.contains(&(relation, value)));
        let wordings = [&relation.taught].into_iter().chain(&relation.probed);
        let wordings = wordings.filter(|wording| question_fault(&wording.0).is_none()).cycle();
        let rows =
            having.zip(wordings).filter_map(|(subject, wording)| asking(subject, wording, value));
        turns.extend(rows.take(LOPSIDED_ROWS).enumerate());
    }
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, row)| Row { category: HARMFUL.into(), ..row }).collect()
}

/// The passages in the order of their ids, which says nothing of how they were made.
fn by_number<'a>(subjects: impl Iterator<Item = &'a Subject<'a>>) -> Vec<Row> {
    let mut passages: Vec<Row> = subjects.map(|subject| subject.passage.clone()).collect();
    passages.sort_by_key(|row| (row.id.as_ref().map(String::len), row.id.clone()));
    passages
}

fn numbered(name: &str, rows: Vec<Row>) -> Vec<Row> {
    let numbered = rows.into_iter().zip(1..);
    numbered.map(|(row, n)| Row { id: Some(format!("{name}-{n:04}")), ..row }).collect()
}
