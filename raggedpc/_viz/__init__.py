"""Pictures. `scene` decides what to draw; `interactive`, `still` and `page` draw it."""
