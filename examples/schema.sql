-- The tables that postgres.toml and queues.toml use.

create table users (
    id   bigint primary key,
    name text not null
);
insert into users select n, 'User ' || n from generate_series(1, 10000) as n;

create table events (
    id      bigint generated always as identity primary key,
    user_id bigint not null references users,
    kind    text not null,
    at      timestamptz not null default now()
);
