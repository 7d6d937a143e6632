"""The usual Redis design, tuned, as the yardstick. It shares no code with Rayfeed's engine.

One Redis is the record and syncs every write. Another holds timelines and snapshots and never syncs, so no
read waits for the disk. A ranked first page takes two round trips, and any other page one. A batch of
events takes one, to the record.

What it leaves out is all in its favour: account ids are numbers, authors are encoded into their posts, one
author may fill the candidates, a feed ends with its snapshot or timeline, and the cache is never rebuilt.
Its analytics have no bot rules, consent, breakdowns, hourly reach, ranking signals or lake.
"""
