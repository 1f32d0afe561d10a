//! Which arithmetic the native engine uses for a recipe.

use datapalate_engine::{Arithmetic, Precision};
use datapalate_records::Site;
use datapalate_tasks::{EngineName, Recipe};

/// That of the engine which has `begun` this work, or else of the first that the store has `used`,
/// so that stored trials serve again and a close timing cannot fall two ways. If the recipe or the
/// machine allows none of those, it is the quickest.
pub fn chosen(recipe: &Recipe, site: &Site, begun: Option<&str>, used: &[String]) -> Arithmetic {
    if recipe.engine != EngineName::Native {
        return Arithmetic::F32;
    }
    let among =
        |all: &[Arithmetic], id: &str| all.iter().copied().find(|one| one.engine_id() == id);
    let here = Arithmetic::allowed(recipe.precision);
    // A cluster's nodes may lack what this machine has.
    let is_unknown = site.is_slurm() && recipe.precision == Precision::Auto;
    let there =
        if is_unknown { &[Arithmetic::F32_SHARED, Arithmetic::F32] } else { here.as_slice() };
    (begun.and_then(|id| among(&here, id)))
        .or_else(|| used.iter().find_map(|id| among(there, id)))
        .unwrap_or_else(|| {
            if is_unknown { Arithmetic::F32_SHARED } else { Arithmetic::quickest(recipe.precision) }
        })
}
