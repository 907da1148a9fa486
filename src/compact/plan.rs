//! Decides which opened blobs are worth keeping, and how the far side will come by each of their pieces.

use rayon::prelude::*;

use super::{
    Policy,
    base::Base,
    differ::differ,
    graph::{Class, Fresh, Graph, Origin},
    level::Effort,
    open::Opened,
    spool::Spool,
    unfold::Unfolding,
};
use crate::base::{Blob, Result, Store};

#[derive(Default)]
pub(crate) struct Plan {
    pub kept: Vec<(Blob, Opened)>,
    pub graph: Graph,
}

impl Plan {
    /// Plans more blobs. What is planned already does not change, so it never comes to need more of the base.
    pub(crate) fn add(
        &mut self,
        blobs: Vec<(Blob, Opened)>,
        base: &Base,
        store: &dyn Store,
        spool: &Spool,
        policy: Policy,
        effort: Effort,
    ) -> Result<()> {
        let mut fresh = Vec::new();
        for (blob, opened) in blobs {
            if policy.must_gain && !self.gains(blob, &opened, base) {
                continue;
            }
            for (content, class) in pieces(&opened) {
                let held = base.holding(&content.digest);
                let is_new =
                    self.graph.add(content, held.map_or(Origin::Carried(class.clone()), Origin::Held));
                if let (true, None, Class::File(name)) = (is_new, held, class) {
                    fresh.push(Fresh { content, name, old: None });
                }
            }
            self.kept.push((blob, opened));
        }
        let earlier = fresh.par_iter().map(|file| base.earlier_version(file, spool));
        let earlier = earlier.collect::<Result<Vec<_>>>()?;
        for (file, earlier) in fresh.iter_mut().zip(&earlier) {
            if let Some((old, held)) = *earlier {
                self.graph.add(old, Origin::Held(held));
                file.old = Some(old);
            }
        }
        base.copy_to_spool(earlier.into_iter().flatten(), store, spool)?;
        let files = Unfolding { base, spool, policy }.run(fresh, &mut self.graph)?;
        differ(files, spool, policy, effort, &mut self.graph)
    }

    /// Whether the records cost less than opening saves. Known content is free, a file with an earlier version is
    /// taken to need a fifth of gzip's bytes, and the rest four fifths.
    fn gains(&self, blob: Blob, opened: &Opened, base: &Base) -> bool {
        let (mut text, mut fifths) = (0, 0);
        for (content, class) in pieces(opened).filter(|(_, class)| *class != Class::Records) {
            let share = match class {
                _ if self.graph.knows(&content.digest) || base.holding(&content.digest).is_some() => 0,
                Class::File(name) if base.has_namesake(&name) => 1,
                _ => 4,
            };
            text += u128::from(content.size);
            fifths += share * u128::from(content.size);
        }
        let size = u128::from(blob.size);
        u128::from(opened.records_cost) + size * fifths / (5 * text.max(1)) < size
    }
}

pub(crate) fn pieces(opened: &Opened) -> impl Iterator<Item = (Blob, Class)> {
    let files = opened.files.iter().map(|(_, piece)| (piece.content, Class::File(piece.name.clone())));
    let glue = opened.glue.iter().map(|content| (*content, Class::Glue));
    files.chain(glue).chain(opened.records.iter().map(|content| (*content, Class::Records)))
}
