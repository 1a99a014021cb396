// Runs `npm ci` in the current folder, and stops it if the colony dies meanwhile.

const { spawn } = require('node:child_process')
const { endWithParent } = require('./lifeline')

const OPTIONS = ['--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier']

// mineflayer declares Node 22, and the pinned versions are tested on 20.
const npm = spawn(process.argv[2], ['ci', ...OPTIONS, '--engine-strict=false', '--loglevel=error'], {
  stdio: ['ignore', 'inherit', 'inherit']
})
npm.on('exit', (status) => process.exit(status ?? 1))
endWithParent(() => npm.kill('SIGKILL'))
