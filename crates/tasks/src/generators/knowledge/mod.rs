use crate::{Error, TaskFiles};

pub fn generate(_: u64) -> Result<TaskFiles, Error> {
    Err(Error::Input("this task has no generator yet".into()))
}
