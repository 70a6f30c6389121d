//! A [`WakeRequest`] on its own, which a model can search with no bound.

use super::wake_request::WakeRequest;

/// How one end of a channel asks the other to wake it.
pub struct ModelWakeRequest(WakeRequest);

impl Default for ModelWakeRequest {
    fn default() -> Self {
        Self(WakeRequest::new())
    }
}

impl ModelWakeRequest {
    /// Makes the request.
    pub fn ask(&self) {
        self.0.ask();
    }

    /// Takes it, if there is one.
    pub fn take(&self) -> bool {
        self.0.take()
    }
}
