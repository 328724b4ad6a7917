CREATE TABLE member (id INTEGER PRIMARY KEY, handle TEXT UNIQUE, country TEXT, karma INTEGER);
CREATE TABLE topic (id INTEGER PRIMARY KEY, subject TEXT, posts INTEGER DEFAULT 0);
CREATE TABLE post (id INTEGER PRIMARY KEY, topic INTEGER, author INTEGER, score REAL, sent TEXT, body TEXT);
CREATE INDEX post_by_topic ON post (topic, sent);
CREATE TRIGGER posted AFTER INSERT ON post BEGIN
    UPDATE topic SET posts = posts + 1 WHERE id = new.topic;
END;
CREATE TEMP VIEW number AS
    WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 4000) SELECT n FROM up;

INSERT INTO member SELECT n, 'user' || hex(n * 40503 % 65521), printf('%c%c', char(65 + n % 9), char(70 + n % 5)), 0
    FROM number WHERE n <= 500;
INSERT INTO topic (id, subject) SELECT n, printf('about %x', n * 69069 % 99991) FROM number WHERE n <= 700;
INSERT INTO post SELECT n, 1 + n * 69621 % 104729 % 700, 1 + n * 39373 % 15013 % 500, n * 17 % 200 / 8.0,
    datetime('2021-03-01', '+' || (n * 53 % 9000) || ' hours'), 'reply ' || (n * n % 7907) || ' of many' FROM number;

CREATE INDEX post_by_author ON post (author, score);
UPDATE member SET karma = (SELECT total(score) FROM post WHERE author = member.id);
SELECT country, subject, count(*), max(score) FROM post
    JOIN member ON member.id = author JOIN topic ON topic.id = topic GROUP BY country, subject ORDER BY 3, 1, 2 LIMIT 300;
SELECT handle, row_number() OVER (PARTITION BY country ORDER BY karma, id) FROM member;
SELECT count(DISTINCT substr(sent, 1, 10)), avg(length(body)) FROM post WHERE body LIKE '%7 of%';
DELETE FROM post WHERE topic IN (SELECT id FROM topic WHERE posts < 6) AND score < 15;
UPDATE post SET body = upper(body) || '!' WHERE author < 150;
SELECT lower(subject), min(sent) FROM topic LEFT JOIN post ON topic = topic.id GROUP BY topic.id ORDER BY 2, 1;
