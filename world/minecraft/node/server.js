// The embedded server: flying-squid on 127.0.0.1, offline, with no operators and no commands.

const { once } = require('node:events')
const { endWithParent, openFrames } = require('./lifeline')

const VERSION = '1.16.5' // each later protocol breaks more of flying-squid

async function start ({ port, seed, size, folder }) {
  const { Save } = require('./save')
  const save = new Save(folder, { seed, size })
  const serv = require('./packages')('flying-squid').createMCServer({
    host: '127.0.0.1',
    port,
    version: VERSION,
    motd: 'Tickwork',
    'online-mode': false,
    'everybody-op': false,
    'max-players': 255,
    'max-entities': 10_000,
    'view-distance': 4,
    'player-list-text': { header: { text: 'Tickwork' }, footer: { text: '' } },
    gameMode: 0,
    difficulty: 2,
    kickTimeout: 30_000,
    logging: false,
    noConsoleOutput: true,
    hideErrors: true,
    debug: () => {}, // without it, every login adds handlers to the process
    generation: { name: require.resolve('./meadow'), options: { save } },
    plugins: { [require.resolve('./repairs')]: {}, [require.resolve('./survival')]: { save } }
  })
  await once(serv, 'ready')
  return { serv, save }
}

async function main () {
  const frames = openFrames()
  process.on('unhandledRejection', () => {}) // flying-squid leaves them when a player goes
  const started = start(JSON.parse(process.argv[2]))
  endWithParent(async () => (await started).save.write())
  const { serv, save } = await started
  process.on('exit', () => save.write())
  frames.send({ port: serv.listeningPort, version: VERSION })
}

if (require.main === module) {
  main().catch((error) => {
    console.error(error.message)
    process.exit(1)
  })
}

module.exports = { start }
