-- Cullet and DuckDB get each query word for word. One with no ORDER BY must keep the file's order.
SELECT * FROM oil;

SELECT count(*), count(Price), min(Price), max(Price), min(Date), max(Date), avg(Price) FROM oil;

SELECT Date, Price FROM oil WHERE Price < 10.5 OR Price > 144;

SELECT * FROM oil WHERE Date BETWEEN '2020-04-15' AND DATE '2020-04-24';

SELECT Price FROM oil LIMIT 7 OFFSET 9000;

SELECT Date, Price FROM oil ORDER BY Price DESC, Date LIMIT 12;

SELECT extract(year FROM Date) AS year, count(*), avg(Price), stddev(Price), median(Price)
FROM oil GROUP BY 1 ORDER BY 1;

SELECT CAST(date_trunc('month', Date) AS DATE) AS month, max(Price) - min(Price) AS swing
FROM oil GROUP BY 1 HAVING max(Price) - min(Price) > 20 ORDER BY 1;

SELECT Date, Price - lag(Price) OVER (ORDER BY Date) AS step FROM oil ORDER BY Date;

SELECT Date, avg(Price) OVER (ORDER BY Date ROWS BETWEEN 29 PRECEDING AND CURRENT ROW)
FROM oil ORDER BY Date DESC LIMIT 200;

SELECT year, Date, Price
FROM (SELECT *, extract(year FROM Date) AS year,
    rank() OVER (PARTITION BY extract(year FROM Date) ORDER BY Price DESC) AS place FROM oil) ranked
WHERE place = 1 ORDER BY Date;

SELECT CASE WHEN Price < 0 THEN 'negative' WHEN Price < 50 THEN 'low' ELSE 'high' END AS band,
    count(*), count(DISTINCT Price), sum(Price) FILTER (WHERE Date >= '2000-01-01')
FROM oil GROUP BY 1 ORDER BY 1;

SELECT DISTINCT CAST(floor(Price / 10) AS INTEGER) AS tens FROM oil ORDER BY tens;

SELECT count(*) FROM oil WHERE Price > (SELECT avg(Price) + 2 * stddev(Price) FROM oil);

SELECT a.Date, b.Price - a.Price FROM oil a JOIN oil b ON b.Date = a.Date + INTERVAL '7 days'
WHERE abs(b.Price - a.Price) > 15 ORDER BY 1;

SELECT * FROM oil EXCEPT SELECT * FROM "oil@1" ORDER BY Date;

SELECT * FROM "oil@1" old WHERE NOT EXISTS (SELECT 1 FROM oil WHERE oil.Date = old.Date);

SELECT coalesce(new.Year, old.Year) AS Year, old.Mean, new.Mean AS corrected
FROM "co2@1" old FULL JOIN co2 new ON old.Year = new.Year
WHERE old.Mean IS DISTINCT FROM new.Mean ORDER BY 1;

SELECT co2.Year, Mean, price FROM co2
LEFT JOIN (SELECT extract(year FROM Date) AS y, avg(Price) AS price FROM oil GROUP BY 1) yearly
ON y = co2.Year ORDER BY 1;

SELECT corr(Mean, Year), regr_slope(Mean, Year), covar_pop(Mean, Uncertainty), var_samp(Mean) FROM co2;

SELECT Year - Year % 10 AS decade, Uncertainty > 0.07 AS rough, count(*), max(Mean)
FROM co2 GROUP BY ROLLUP (Year - Year % 10, Uncertainty > 0.07) ORDER BY 1 NULLS FIRST, 2 NULLS LAST;

SELECT Year, ln(Mean / 280), sqrt(Mean), power(Uncertainty, 2) FROM co2 WHERE Year IN (1979, 2000, 2024);

WITH RECURSIVE steps AS (SELECT 1980 AS y UNION ALL SELECT y + 9 FROM steps WHERE y < 2020)
SELECT y, Mean FROM steps JOIN co2 ON Year = y ORDER BY y;

-- Days has cells like -01, which Cullet keeps as text and DuckDB does not.
SELECT Date, "Decimal Date", Average, CAST(Days AS INTEGER) FROM monthly WHERE Date LIKE '197_-05';

SELECT substr(Date, 6) AS month, avg(Average - Deseasonalized), count(nullif(Spread, -9.99))
FROM monthly GROUP BY 1 ORDER BY 1;

SELECT Year, avg(Average) - Mean FROM monthly JOIN co2 ON CAST(left(Date, 4) AS INTEGER) = Year
GROUP BY Year, Mean ORDER BY Year;

SELECT 'oil' AS name, count(*) FROM oil UNION ALL SELECT 'co2', count(*) FROM co2
UNION ALL SELECT 'monthly', count(*) FROM monthly UNION ALL SELECT 'quakes', count(*) FROM quakes
ORDER BY name;

SELECT extract(year FROM Date) AS y FROM oil WHERE Price > 100
INTERSECT SELECT Year FROM co2 WHERE Mean > 390 ORDER BY y;

SELECT id, properties->>'place' FROM quakes WHERE CAST(properties->>'mag' AS DOUBLE) >= 5.5;

SELECT properties->>'net' AS net, count(*), avg(CAST(properties->>'mag' AS DOUBLE)),
    count(properties->>'felt'), sum(CAST(properties->>'sig' AS BIGINT))
FROM quakes GROUP BY 1 ORDER BY 2 DESC, 1;

SELECT id, CAST(geometry->'coordinates'->>2 AS DOUBLE) AS depth FROM quakes ORDER BY depth DESC, id LIMIT 10;

SELECT upper(split_part(properties->>'place', ', ', 2)) AS region, count(*), min(length(id))
FROM quakes WHERE (properties->>'place') ILIKE '%km %of %, %' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 15;

SELECT properties->>'type' AS kind, string_agg(DISTINCT properties->>'net', '+' ORDER BY properties->>'net'),
    bool_or((properties->>'tsunami') = '1')
FROM quakes GROUP BY 1 ORDER BY 1;

SELECT regexp_replace(id, '[0-9].*', '') AS prefix, count(*) FROM quakes
WHERE id NOT IN (SELECT id FROM quakes WHERE (properties->>'status') = 'reviewed') GROUP BY 1 ORDER BY 1;
