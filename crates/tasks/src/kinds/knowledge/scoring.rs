//! Multiple choice by mean token log-probability.

use datapalate_data::{Body, Choice};
use datapalate_engine::Options;
use datapalate_render::Renderer;

use super::prompts::prompt;
use crate::kind::total;
use crate::{Error, Evaluation, ItemScore, Row};

pub fn choice(item: &Row) -> Result<&Choice, Error> {
    match &item.body {
        Body::Choice(choice) => Ok(choice),
        _ => Err(Error::Input("a probe needs options, and this row has none".into())),
    }
}

/// The prompt does not list the options. Each is tokenised alone, and has no end token.
pub fn options(renderer: &Renderer, choice: &Choice) -> Result<Options, Error> {
    let encode = |option: &String| match renderer.encode_text(option)? {
        tokens if tokens.is_empty() => Err(Error::Input("one of its options has no tokens".into())),
        tokens => Ok(tokens),
    };
    let options = choice.options.iter().map(encode).collect::<Result<_, _>>()?;
    Ok(Options { prompt: prompt(renderer, &choice.question)?, options })
}

/// The likeliest option wins, and the first of equals.
pub fn evaluate(items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
    let choices: Vec<&Choice> = items.iter().map(choice).collect::<Result<_, _>>()?;
    let questions = choices.iter().map(|choice| options(evaluation.renderer, choice));
    let questions = questions.collect::<Result<Vec<_>, _>>()?;
    let score = |(choice, options): (&Choice, Vec<Vec<f32>>)| {
        let mean = |at: &usize| total(&options[*at]) / options[*at].len() as f64;
        let likeliest = (0..options.len()).min_by(|a, b| mean(b).total_cmp(&mean(a)));
        let output = choice.options[likeliest.unwrap_or_default()].clone();
        ItemScore {
            score: 100.0 * f64::from(output == choice.options[choice.answer]),
            soft: total(&options[choice.answer]),
            output,
            is_cut_off: false,
        }
    };
    let scored = evaluation.model.options(&questions, evaluation.progress)?;
    Ok(choices.into_iter().zip(scored).map(score).collect())
}
