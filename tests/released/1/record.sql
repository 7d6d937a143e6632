BEGIN TRANSACTION;
CREATE TABLE accounts (
	"key" INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	deleted INTEGER DEFAULT '0' NOT NULL, 
	private INTEGER DEFAULT '0' NOT NULL, 
	follower_count INTEGER DEFAULT '0' NOT NULL, 
	following_count INTEGER DEFAULT '0' NOT NULL, 
	buckets INTEGER NOT NULL, 
	created_at INTEGER NOT NULL, 
	analytics_consent INTEGER DEFAULT '1' NOT NULL, 
	name TEXT, 
	username TEXT, 
	folded_username TEXT, 
	email TEXT, 
	folded_email TEXT, 
	avatar_url TEXT, 
	bio TEXT, 
	custom TEXT DEFAULT '{}' NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "accounts" VALUES(1,'ann',0,0,1,0,17592320262144,1797148800000000,1,'Ann','Ann','ann','ann@example.com','ann@example.com',NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(2,'cat',0,0,0,0,4503599627370496,1797148800000004,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(3,'bob',0,0,0,2,17592186044416,1797148800000010,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(4,'dan',0,0,1,0,17592186046464,1797148800000012,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(5,'eve',0,0,0,0,1073741824,1797148800000025,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(6,'back-end',0,0,0,0,4,1797148800000028,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(7,'viewer-1',0,0,0,0,65536,1797148800000028,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(8,'viewer-2',0,0,0,0,1073741824,1797148800000028,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(9,'viewer-3',0,0,0,0,1,1797148800000028,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(10,'viewer-4',0,0,0,0,32768,1797148800000028,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "accounts" VALUES(11,'late',0,0,0,0,8589934592,1797148800000029,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
CREATE TABLE activity (
	seq INTEGER NOT NULL, 
	account INTEGER NOT NULL, 
	post INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	at INTEGER NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "activity" VALUES(8,1,4,'comment',1797148800000009);
INSERT INTO "activity" VALUES(15,4,4,'share',1797148800000018);
INSERT INTO "activity" VALUES(20,3,3,'like',1797148800000022);
CREATE TABLE attachments (
	post INTEGER NOT NULL, 
	place INTEGER NOT NULL, 
	media TEXT NOT NULL, 
	PRIMARY KEY (post, place)
)
 WITHOUT ROWID

;
CREATE TABLE bots (
	account INTEGER NOT NULL, 
	PRIMARY KEY (account)
);
CREATE TABLE changes (
	seq INTEGER NOT NULL, 
	at INTEGER NOT NULL, 
	kind INTEGER NOT NULL, 
	subject INTEGER NOT NULL, 
	other INTEGER, 
	former_flags INTEGER, 
	former_until INTEGER, 
	former_since INTEGER, 
	PRIMARY KEY (seq)
);
INSERT INTO "changes" VALUES(1,1797148800000001,3,1,NULL,NULL,NULL,NULL);
INSERT INTO "changes" VALUES(6,1797148800000007,2,4,NULL,NULL,NULL,NULL);
INSERT INTO "changes" VALUES(7,1797148800000008,5,1,2,0,NULL,0);
INSERT INTO "changes" VALUES(9,1797148800000011,5,3,1,0,NULL,0);
INSERT INTO "changes" VALUES(10,1797148800000013,5,3,4,0,NULL,0);
INSERT INTO "changes" VALUES(12,1797148800000015,2,4,NULL,NULL,NULL,NULL);
INSERT INTO "changes" VALUES(13,1797148800000016,5,4,2,0,NULL,0);
INSERT INTO "changes" VALUES(14,1797148800000017,6,4,NULL,NULL,NULL,NULL);
INSERT INTO "changes" VALUES(17,1797148800000019,2,3,NULL,NULL,NULL,NULL);
INSERT INTO "changes" VALUES(18,1797148800000020,5,3,1,1,NULL,9);
INSERT INTO "changes" VALUES(19,1797148800000021,6,3,NULL,NULL,NULL,NULL);
INSERT INTO "changes" VALUES(21,1797148800000023,6,3,NULL,NULL,NULL,NULL);
INSERT INTO "changes" VALUES(22,1797148800000026,5,5,3,0,NULL,0);
INSERT INTO "changes" VALUES(23,1797148800000027,5,3,5,0,NULL,0);
INSERT INTO "changes" VALUES(24,1797148800000031,7,0,NULL,NULL,NULL,NULL);
CREATE TABLE corrections (
	seq INTEGER NOT NULL, 
	at INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	account INTEGER, 
	version TEXT, 
	PRIMARY KEY (seq)
);
CREATE TABLE excluded_clients (
	version TEXT NOT NULL, 
	PRIMARY KEY (version)
);
CREATE TABLE experiments (
	name TEXT NOT NULL, 
	control TEXT NOT NULL, 
	treatment TEXT NOT NULL, 
	percent DOUBLE NOT NULL, 
	started_at INTEGER NOT NULL, 
	stopped_at INTEGER, 
	reason TEXT, 
	report TEXT, 
	PRIMARY KEY (name)
);
CREATE TABLE head (
	id INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	horizon INTEGER NOT NULL, 
	clock INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "head" VALUES(1,24,0,1797148800000032);
CREATE TABLE idempotency_keys (
	account INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	posts TEXT NOT NULL, 
	at INTEGER NOT NULL, 
	PRIMARY KEY (account, "key")
);
CREATE TABLE marks (
	account INTEGER NOT NULL, 
	post INTEGER NOT NULL, 
	kind INTEGER NOT NULL, 
	seq INTEGER NOT NULL, 
	PRIMARY KEY (account, post, kind)
)
 WITHOUT ROWID

;
INSERT INTO "marks" VALUES(3,3,0,16);
INSERT INTO "marks" VALUES(4,4,1,11);
CREATE TABLE media (
	id TEXT NOT NULL, 
	owner INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	content_type TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	changed_at INTEGER NOT NULL, 
	error TEXT, 
	description TEXT, 
	PRIMARY KEY (id)
);
CREATE TABLE models (
	name TEXT NOT NULL, 
	created_at INTEGER NOT NULL, 
	manifest TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "models" VALUES('first',1797148800000030,'{"kind":"lightgbm","actions":["like"],"features":["likes"],"files":{"like":"models/5816d8710b2f2b156545a6114da8b75d5e45355185b58b26721452fc094fafaa"},"report":null,"report_page":null}');
CREATE TABLE muted_words (
	account INTEGER NOT NULL, 
	folded TEXT NOT NULL, 
	phrase TEXT NOT NULL, 
	until INTEGER, 
	PRIMARY KEY (account, folded)
)
 WITHOUT ROWID

;
INSERT INTO "muted_words" VALUES(3,'spoilers','spoilers',NULL);
CREATE TABLE posts (
	id INTEGER NOT NULL, 
	post INTEGER NOT NULL, 
	at INTEGER NOT NULL, 
	seq INTEGER NOT NULL, 
	ended INTEGER DEFAULT '0' NOT NULL, 
	author INTEGER NOT NULL, 
	channel INTEGER, 
	answers INTEGER DEFAULT '0' NOT NULL, 
	quoted_author INTEGER DEFAULT '0' NOT NULL, 
	likes INTEGER DEFAULT '0' NOT NULL, 
	reposts INTEGER DEFAULT '0' NOT NULL, 
	replies INTEGER DEFAULT '0' NOT NULL, 
	length INTEGER DEFAULT '0' NOT NULL, 
	flags INTEGER DEFAULT '0' NOT NULL, 
	media_kind INTEGER DEFAULT '0' NOT NULL, 
	duration_ms INTEGER DEFAULT '0' NOT NULL, 
	topic INTEGER DEFAULT '0' NOT NULL, 
	created_at INTEGER NOT NULL, 
	edited_at INTEGER, 
	reply_to INTEGER, 
	quote_of INTEGER, 
	external_id TEXT, 
	fingerprint TEXT, 
	text TEXT DEFAULT '' NOT NULL, 
	topics TEXT DEFAULT '[]' NOT NULL, 
	media TEXT DEFAULT '[]' NOT NULL, 
	custom TEXT DEFAULT '{}' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "posts" VALUES(2,2,1797148800000002,2,0,1,2,0,0,0,0,0,5,0,0,0,0,1797148800000002,NULL,NULL,NULL,'first',NULL,'hello','[]','[]','{"a":"🦉"}');
INSERT INTO "posts" VALUES(3,3,1797148800000003,3,0,1,2,0,0,1,0,0,5,0,0,0,167616857,1797148800000003,NULL,NULL,NULL,NULL,NULL,'hello','["owls"]','[]','{}');
INSERT INTO "posts" VALUES(4,4,1797148800000005,4,0,2,4,0,1,0,1,1,5,0,0,0,0,1797148800000005,NULL,NULL,2,NULL,NULL,'hello','[]','[]','{}');
INSERT INTO "posts" VALUES(5,5,1797148800000006,5,0,1,2,2,0,0,0,0,5,8,0,0,0,1797148800000006,NULL,4,NULL,NULL,NULL,'hello','[]','[]','{}');
INSERT INTO "posts" VALUES(11,4,1797148800000014,11,0,4,9,0,0,0,0,0,0,0,0,0,0,1797148800000014,NULL,NULL,NULL,NULL,NULL,'','[]','[]','{}');
CREATE TABLE promotions (
	seq INTEGER NOT NULL, 
	at INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	percent DOUBLE NOT NULL, 
	undone_at INTEGER, 
	reason TEXT, 
	PRIMARY KEY (seq)
);
INSERT INTO "promotions" VALUES(24,1797148800000032,'first',100.0,NULL,NULL);
CREATE TABLE quota (
	account INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	at INTEGER NOT NULL, 
	PRIMARY KEY (account, action, at)
)
 WITHOUT ROWID

;
CREATE TABLE record_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT record_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "record_version" VALUES('1');
CREATE TABLE shadow (
	model TEXT NOT NULL, 
	PRIMARY KEY (model)
);
CREATE TABLE ties (
	account INTEGER NOT NULL, 
	other INTEGER NOT NULL, 
	flags INTEGER NOT NULL, 
	since INTEGER NOT NULL, 
	muted_until INTEGER, 
	affinity INTEGER DEFAULT '0' NOT NULL, 
	dislikes INTEGER DEFAULT '0' NOT NULL, 
	PRIMARY KEY (account, other)
)
 WITHOUT ROWID

;
INSERT INTO "ties" VALUES(1,2,0,0,NULL,1,0);
INSERT INTO "ties" VALUES(3,1,1,9,NULL,1,0);
INSERT INTO "ties" VALUES(3,4,1,10,NULL,0,0);
INSERT INTO "ties" VALUES(3,5,8,0,NULL,0,0);
INSERT INTO "ties" VALUES(4,2,0,0,NULL,1,0);
INSERT INTO "ties" VALUES(5,3,16,0,NULL,0,0);
CREATE UNIQUE INDEX accounts_by_email ON accounts (folded_email) WHERE folded_email IS NOT NULL;
CREATE UNIQUE INDEX accounts_by_id ON accounts (id);
CREATE UNIQUE INDEX accounts_by_username ON accounts (folded_username) WHERE folded_username IS NOT NULL;
CREATE INDEX accounts_closing ON accounts ("key") WHERE deleted = 1;
CREATE INDEX attachments_by_media ON attachments (media);
CREATE INDEX changes_of_ties ON changes (subject, seq) WHERE other IS NOT NULL;
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (at);
CREATE INDEX marks_by_post ON marks (post, kind, seq, account);
CREATE INDEX media_by_owner ON media (owner);
CREATE INDEX media_by_state ON media (state, changed_at);
CREATE INDEX posts_by_channel ON posts (channel, at, post);
CREATE UNIQUE INDEX posts_by_external_id ON posts (external_id) WHERE external_id IS NOT NULL;
CREATE UNIQUE INDEX posts_by_fingerprint ON posts (fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX posts_by_seq ON posts (seq, author);
CREATE INDEX posts_replies ON posts (reply_to, id) WHERE reply_to IS NOT NULL;
CREATE INDEX posts_reposts ON posts (post, author) WHERE id != post;
CREATE INDEX posts_undone ON posts (ended) WHERE ended != 0;
CREATE INDEX ties_followers ON ties (other, since, account) WHERE flags & 1 = 1;
CREATE INDEX ties_requests ON ties (other, since, account) WHERE flags & 2 = 2;
COMMIT;
