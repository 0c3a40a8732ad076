// Enough of Node's `Buffer` to turn text into base64 or hex, and back.
(host) => {
  function unknown(encoding) {
    throw new TypeError(`unknown encoding: ${encoding}`)
  }

  return class Buffer extends Uint8Array {
    static from(value, encoding = 'utf8') {
      if (typeof value === 'string') return new Buffer(host.encode(value.toWellFormed(), encoding) ?? unknown(encoding))
      if (typeof value === 'object' && value !== null) return new Buffer(value)
      throw new TypeError('Buffer.from() takes text or an array of bytes')
    }

    static concat(buffers) {
      return new Buffer(buffers.flatMap((buffer) => [...buffer]))
    }

    static byteLength(value, encoding) {
      return Buffer.from(value, encoding).length
    }

    static isBuffer(value) {
      return value instanceof Buffer
    }

    toString(encoding = 'utf8', start, end) {
      return host.decode([...this.subarray(start, end)], encoding) ?? unknown(encoding)
    }
  }
}
