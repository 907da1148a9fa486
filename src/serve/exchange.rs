//! What the handler of each protocol is given, and what it can say besides its response.

use std::sync::Arc;

use axum::response::Response;

use super::view::View;

pub(super) struct Asked {
    /// The current one, then those that have just been left.
    pub views: Vec<Arc<View>>,
    pub chunk_size: usize,
}

impl Asked {
    pub(super) fn current(&self) -> &Arc<View> {
        &self.views[0]
    }

    /// What the first view that has it gives.
    pub(super) fn find<'a, T>(&'a self, look: impl Fn(&'a View) -> Option<T>) -> Option<(&'a Arc<View>, T)> {
        let (view, found) = self.views.iter().find_map(|view| Some((view, look(view)?)))?;
        view.mark_used();
        Some((view, found))
    }
}

/// The name at the mirror of something that a client asked for and did not get.
#[derive(Clone)]
pub(super) struct Missed(pub String);

impl Missed {
    pub(super) fn attach(self, mut response: Response) -> Response {
        response.extensions_mut().insert(self);
        response
    }
}
