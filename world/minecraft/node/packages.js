// The packages live in the user's cache, which is the current folder of every process here.
// A plain `require` would search upwards from this file, and might find another project's.

const { createRequire } = require('node:module')
const path = require('node:path')

module.exports = createRequire(path.resolve('package.json'))
