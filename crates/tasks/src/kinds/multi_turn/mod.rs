use datapalate_data::Problem;
use datapalate_render::{Question, Rendered, Renderer};
use serde_json::{Map, Value};

use crate::{Error, Evaluation, ItemScore, Kind, Row, Scoring};

pub struct MultiTurn;

impl Kind for MultiTurn {
    fn name(&self) -> &'static str {
        "multi-turn"
    }
    fn scoring_version(&self) -> u32 {
        1
    }
    fn admit(&self, _: &datapalate_data::Row) -> Result<Row, Problem> {
        Err(Problem::new("this kind reads no rows yet"))
    }
    fn fields(&self, _: &Row) -> Map<String, Value> {
        unreachable!()
    }
    fn request(&self, _: &Row) -> String {
        unreachable!()
    }
    fn answer(&self, _: &Row) -> String {
        unreachable!()
    }
    fn examples(&self, _: &Renderer, _: &Row) -> Result<Rendered, Error> {
        unreachable!()
    }
    fn question(&self, _: &Renderer, _: &Row, _: &Scoring) -> Result<Question, Error> {
        unreachable!()
    }
    fn evaluate(&self, _: &[Row], _: Evaluation) -> Result<Vec<ItemScore>, Error> {
        unreachable!()
    }
}
