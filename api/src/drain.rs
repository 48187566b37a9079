//! Lets a client that is still sending hear why it was refused.
//!
//! Closing a socket with unread bytes resets it, and most clients then report only that.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::Request;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::EXPECT;
use tokio::runtime::Handle;

const LONGEST_DRAIN: Duration = Duration::from_secs(5);

/// A request body whose rest is read and thrown away, for a while, if it is dropped early.
pub(crate) struct Drained {
    body: Option<Incoming>,
    /// False while the client waits for a `100 Continue`, which reading would send.
    is_coming: bool,
}

impl Drained {
    pub fn wrap(request: Request<Incoming>) -> Request<Drained> {
        let is_coming = !request.headers().contains_key(EXPECT);
        request.map(|body| Drained { body: Some(body), is_coming })
    }
}

impl Body for Drained {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.is_coming = true;
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context));
        if !matches!(frame, Some(Ok(_))) {
            self.body = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        if let Some(mut body) = self.body.take().filter(|it| self.is_coming && !it.is_end_stream())
            && let Ok(runtime) = Handle::try_current()
        {
            let discard = async move {
                while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {}
            };
            runtime.spawn(tokio::time::timeout(LONGEST_DRAIN, discard));
        }
    }
}
