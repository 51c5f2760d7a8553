#!lua flags=no-writes
-- The length of each named field of a hash, so that a page can be cut to size before it is fetched.
local sizes = {}
for index, field in ipairs(ARGV) do
  sizes[index] = redis.call('HSTRLEN', KEYS[1], field)
end
return sizes
