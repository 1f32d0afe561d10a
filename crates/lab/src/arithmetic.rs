//! Which arithmetic the native engine uses for a recipe.

use datapalate_engine::{Arithmetic, Precision};
use datapalate_records::Site;
use datapalate_tasks::{EngineName, Recipe};

/// The first of the `used` engines that the recipe and this machine allow, so that stored trials
/// serve again and a close timing cannot fall two ways. Failing that, the quickest.
pub fn chosen(recipe: &Recipe, site: &Site, used: &[String]) -> Arithmetic {
    if recipe.engine != EngineName::Native {
        return Arithmetic::F32;
    }
    let allowed = Arithmetic::allowed(recipe.precision);
    let again = used.iter().find_map(|id| allowed.iter().find(|one| one.engine_id() == *id));
    match (again, recipe.precision) {
        (Some(again), _) => *again,
        // A cluster's nodes may lack what this machine has.
        (None, Precision::Auto) if site.is_slurm() => Arithmetic::F32_SHARED,
        (None, precision) => Arithmetic::quickest(precision),
    }
}
