use super::{Made, Request};
use crate::Error;

pub fn init(request: Request) -> Result<Made, Error> {
    super::from_like_rows(request)
}
