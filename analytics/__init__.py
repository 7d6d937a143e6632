"""From events to figures: the definitions, the stream, the lake and the daily batch."""
