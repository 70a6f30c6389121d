//! A [`WakeRequest`](ModelWakeRequest) on its own, which a model can search with no bound.

pub use super::wake_request::WakeRequest as ModelWakeRequest;
