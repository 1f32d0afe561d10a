//! A split's items: how they weigh in its score, and how far that score would move with others.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::basics::{mean, square};
use crate::error::{check_length, check_usable};

/// The category and cluster of each item in a split.
///
/// A score is the unweighted mean of the category means. Clusters are the independent draws: items
/// that share a source share a cluster, which may span categories.
#[derive(Debug, Clone)]
pub struct Items {
    items: Vec<Item>,
    categories: Vec<Category>,
    /// Each cluster's share of the score.
    cluster_weights: Vec<f64>,
    /// The degrees of freedom of [`Items::variance`].
    pub(crate) freedom: f64,
    /// How many items of equal weight would be as informative as these (Kish's count).
    pub(crate) effective_items: f64,
    /// The same for clusters.
    pub(crate) effective_clusters: f64,
}

#[derive(Debug, Clone)]
struct Item {
    category: usize,
    cluster: usize,
    /// The item's share of the score.
    weight: f64,
    /// A cluster that makes up a share h of a mean lies too close to that mean; dividing its
    /// residuals by √(1 − h) undoes this. With equal clusters it is the usual n / (n − 1).
    stretch: f64,
}

#[derive(Debug, Clone)]
struct Category {
    name: String,
    size: usize,
    /// A category of one cluster has no spread of its own, so it is measured from the whole score.
    one_cluster: bool,
}

impl Items {
    /// Takes one category and one cluster per item. An independent item is a cluster of its own.
    pub fn new(categories: &[&str], clusters: &[&str]) -> Result<Items, Error> {
        check_length("clusters (one per item)", categories.len(), clusters.len())?;
        if categories.is_empty() {
            return Err(Error::Empty("items"));
        }
        let (names, category_of) = number(categories);
        let (cluster_names, cluster_of) = number(clusters);
        let places = || category_of.iter().copied().zip(cluster_of.iter().copied());

        let mut categories: Vec<Category> = names
            .iter()
            .map(|name| Category { name: name.to_string(), size: 0, one_cluster: false })
            .collect();
        let mut overlaps = BTreeMap::new();
        for (category, cluster) in places() {
            categories[category].size += 1;
            *overlaps.entry((category, cluster)).or_insert(0) += 1;
        }

        let category_weight = 1.0 / categories.len() as f64;
        let mut items = Vec::new();
        let mut cluster_weights = vec![0.0; cluster_names.len()];
        for (category, cluster) in places() {
            let (overlap, size) = (overlaps[&(category, cluster)], categories[category].size);
            categories[category].one_cluster = overlap == size;
            let share = if overlap < size { overlap as f64 / size as f64 } else { category_weight };
            let weight = category_weight / size as f64;
            cluster_weights[cluster] += weight;
            items.push(Item { category, cluster, weight, stretch: 1.0 / (1.0 - share).sqrt() });
        }

        // Satterthwaite's freedom if every cluster were equally noisy: clusters − categories when
        // they are balanced, and fewer when a few of them carry most of the weight.
        let effective_items = 1.0 / items.iter().map(|item| square(item.weight)).sum::<f64>();
        let squares: f64 = cluster_weights.iter().copied().map(square).sum();
        let fourth_powers: f64 = items
            .iter()
            .map(|item| cluster_weights[item.cluster].powi(3) * item.weight * square(item.stretch))
            .sum();
        Ok(Items {
            items,
            categories,
            cluster_weights,
            freedom: (square(squares) / fourth_powers).max(1.0),
            effective_items,
            effective_clusters: 1.0 / squares,
        })
    }

    /// The number of items.
    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// The score of one vector of item scores: the unweighted mean of the category means.
    pub fn mean(&self, values: &[f64]) -> Result<f64, Error> {
        self.check(values)?;
        Ok(self.mean_of_categories(values))
    }

    /// The mean item score in each category, in the order of their names.
    pub fn by_category(&self, values: &[f64]) -> Result<Vec<(String, f64)>, Error> {
        self.check(values)?;
        let names = self.categories.iter().map(|category| category.name.clone());
        Ok(names.zip(self.category_means(values)).collect())
    }

    pub(crate) fn check(&self, values: &[f64]) -> Result<(), Error> {
        check_length("item scores", self.count(), values.len())?;
        check_usable(values)
    }

    /// How many independent sources the items have. An interval needs two.
    pub fn clusters(&self) -> usize {
        self.cluster_weights.len()
    }

    pub(crate) fn mean_of_categories(&self, values: &[f64]) -> f64 {
        mean(&self.category_means(values))
    }

    /// The variance of the score over fresh draws of the clusters, of which it needs two or more.
    pub(crate) fn variance(&self, values: &[f64]) -> f64 {
        let mut centres = self.category_means(values);
        let score = mean(&centres);
        for (centre, category) in centres.iter_mut().zip(&self.categories) {
            if category.one_cluster {
                *centre = score;
            }
        }
        let mut residuals = vec![0.0; self.clusters()];
        for (item, value) in self.items.iter().zip(values) {
            let residual = value - centres[item.category];
            residuals[item.cluster] += item.weight * item.stretch * residual;
        }
        residuals.into_iter().map(square).sum()
    }

    /// What each cluster adds to the score.
    pub(crate) fn contributions(&self, values: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.clusters()];
        for (item, value) in self.items.iter().zip(values) {
            totals[item.cluster] += item.weight * value;
        }
        totals
    }

    fn category_means(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.categories.len()];
        for (item, value) in self.items.iter().zip(values) {
            sums[item.category] += value;
        }
        sums.iter()
            .zip(&self.categories)
            .map(|(sum, category)| sum / category.size as f64)
            .collect()
    }
}

/// The distinct labels in order, and each label's place among them.
fn number<'a>(labels: &[&'a str]) -> (Vec<&'a str>, Vec<usize>) {
    let distinct = Vec::from_iter(BTreeSet::from_iter(labels.iter().copied()));
    let places = labels.iter().map(|label| distinct.partition_point(|name| name < label)).collect();
    (distinct, places)
}
