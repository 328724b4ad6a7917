CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT NOT NULL, town TEXT, credit REAL);
CREATE TABLE article (id INTEGER PRIMARY KEY, title TEXT UNIQUE, price REAL, stock INTEGER);
CREATE TABLE sale (id INTEGER PRIMARY KEY, customer INTEGER, article INTEGER, count INTEGER, day TEXT);
CREATE INDEX sale_by_customer ON sale (customer, day);
CREATE TRIGGER sold AFTER INSERT ON sale BEGIN
    UPDATE article SET stock = stock - new.count WHERE id = new.article;
END;
CREATE TEMP VIEW number AS
    WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT 6000) SELECT n FROM up;

INSERT INTO customer SELECT n, printf('%x-%d', n * 2654435761 % 1000003, n % 7), 'town ' || (n * 37 % 41), n % 90 * 1.5
    FROM number WHERE n <= 900;
INSERT INTO article SELECT n, 'item ' || hex(n * 7919 % 10007), n * 13 % 500 / 4.0, 1000 FROM number WHERE n <= 400;
INSERT INTO sale SELECT n, 1 + n * 48271 % 65537 % 900, 1 + n * 16807 % 32749 % 400, 1 + n % 9,
    date('2020-01-01', '+' || (n * 11 % 700) || ' days') FROM number;

SELECT town, count(*), round(sum(count * price)) FROM sale
    JOIN customer ON customer.id = customer JOIN article ON article.id = article GROUP BY town ORDER BY 3 DESC;
SELECT name, (SELECT max(day) FROM sale WHERE customer = customer.id) FROM customer WHERE name LIKE '%a%' ORDER BY name;
SELECT substr(day, 1, 7), count(DISTINCT customer), avg(count) FROM sale GROUP BY 1;
SELECT title, rank() OVER (ORDER BY stock) FROM article WHERE id IN (SELECT article FROM sale WHERE count > 7);
CREATE INDEX sale_by_article ON sale (article);
UPDATE sale SET count = count + 1, day = replace(day, '2020', '2022') WHERE article BETWEEN 100 AND 220;
DELETE FROM sale WHERE customer % 4 = 0;
SELECT upper(title), total(count) FROM article LEFT JOIN sale ON article = article.id GROUP BY title LIMIT 100;
