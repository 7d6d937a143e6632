#!lua name=feed

-- facts, bodies             hashes by post id
-- posts:A, home:A           sorted sets of post ids by time: an account's own, and its timeline
-- following:A, followers:A  sets, each of which includes A
-- ties:A, liked:A, reposted:A, snapshot:A:ID
-- active, pulled            sets of accounts: those with a timeline, and those whose posts are not pushed

local ID_BYTES = 8
local TRIM_EVERY = 16 -- insertions, on average: trimming after each one would double the calls

local function trim(key, length)
  redis.call('ZREMRANGEBYRANK', key, 0, -1 - length)
end

local function open_timeline(me, length)
  local home, sources = 'home:' .. me, {}
  local authors = redis.call('SDIFF', 'following:' .. me, 'pulled')
  for i, author in ipairs(authors) do
    sources[#sources + 1] = 'posts:' .. author
    if #sources == 1000 or i == #authors then -- `unpack` has a limit
      redis.call('ZUNIONSTORE', home, #sources + 1, home, unpack(sources))
      trim(home, length)
      sources = {}
    end
  end
end

-- At least the newest `count` posts up to a time, unsorted: the timeline's, then those of each pull author.
local function newest(me, length, upto, count)
  if redis.call('SADD', 'active', me) == 1 then open_timeline(me, length) end
  local home = 'home:' .. me
  local ids = redis.call('ZREVRANGEBYSCORE', home, upto, '-inf', 'LIMIT', 0, count)
  local floor = #ids == tonumber(count) and redis.call('ZSCORE', home, ids[#ids]) or '-inf'
  for _, author in ipairs(redis.call('SINTER', 'pulled', 'following:' .. me)) do
    for _, id in ipairs(redis.call('ZREVRANGEBYSCORE', 'posts:' .. author, upto, floor, 'LIMIT', 0, count)) do
      ids[#ids + 1] = id
    end
  end
  return ids
end

local function split(packed)
  local ids = {}
  for i = 1, #packed / ID_BYTES do ids[i] = packed:sub((i - 1) * ID_BYTES + 1, i * ID_BYTES) end
  return ids
end

local function each(command, key, ids)
  return #ids > 0 and redis.call(command, key, unpack(ids)) or {}
end

local function facts_and_ties(me, ids)
  return {table.concat(each('HMGET', 'facts', ids)), redis.call('GET', 'ties:' .. me) or ''}
end

local function contents(me, ids)
  return {each('HMGET', 'bodies', ids), each('SMISMEMBER', 'liked:' .. me, ids), each('SMISMEMBER', 'reposted:' .. me, ids)}
end

redis.register_function('candidates', function(_, args)
  return facts_and_ties(args[1], newest(unpack(args)))
end)

redis.register_function('chronological', function(_, args)
  local ids = newest(unpack(args))
  return {facts_and_ties(args[1], ids), contents(args[1], ids)}
end)

redis.register_function('save_snapshot', function(_, args)
  local me, snapshot, packed, ttl, limit = unpack(args)
  redis.call('SET', 'snapshot:' .. me .. ':' .. snapshot, packed, 'EX', ttl)
  return contents(me, split(packed:sub(1, limit * ID_BYTES)))
end)

redis.register_function('read_snapshot', function(_, args)
  local me, snapshot, start, count = unpack(args)
  local key = 'snapshot:' .. me .. ':' .. snapshot
  local ids = split(redis.call('GETRANGE', key, start * ID_BYTES, (start + count) * ID_BYTES - 1))
  return {facts_and_ties(me, ids), contents(me, ids)}
end)

-- A timeline gets all of its share of a batch in one ZADD.
redis.register_function('publish', function(_, args)
  local length, shares, deliveries = args[1], {}, 0
  for i = 2, #args, 4 do
    local author, at, facts, body = unpack(args, i, i + 3)
    local id = facts:sub(1, ID_BYTES)
    redis.call('HSET', 'facts', id, facts)
    redis.call('HSET', 'bodies', id, body)
    redis.call('ZADD', 'posts:' .. author, at, id)
    if redis.call('SISMEMBER', 'pulled', author) == 0 then
      for _, follower in ipairs(redis.call('SINTER', 'followers:' .. author, 'active')) do
        local share = shares[follower]
        if share then
          local size = #share
          share[size + 1], share[size + 2] = at, id
        else
          shares[follower] = {at, id}
        end
      end
    end
  end
  for follower, share in pairs(shares) do
    local home = 'home:' .. follower
    deliveries = deliveries + redis.call('ZADD', home, unpack(share))
    if math.random(TRIM_EVERY) <= #share / 2 then trim(home, length) end
  end
  return redis.call('INCRBY', 'deliveries', deliveries)
end)
