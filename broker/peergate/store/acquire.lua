#!lua flags=allow-oom
-- Takes a lease. KEYS: lease, head. ARGV: replica, token, lease time in ms.
-- A replica may replace its own lease at once: the new token fences out whatever its last life left in flight.
local held = redis.call('GET', KEYS[1])
if held and string.sub(held, 1, #ARGV[1] + 1) ~= ARGV[1] .. ' ' then
  return false
end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
-- The clock is a floor, so terms go on rising after a restore.
local term = math.max(tonumber(redis.call('HGET', KEYS[2], 'term') or '0') + 1, tonumber(redis.call('TIME')[1]))
redis.call('HSET', KEYS[2], 'term', term)
return redis.call('HGETALL', KEYS[2])
