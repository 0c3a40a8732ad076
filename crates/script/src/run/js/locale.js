// The part of `Intl` that scripts reach through strings and numbers, always as in en-US.
(host) => {
  const CURRENCIES = { USD: '$', EUR: '€', GBP: '£', JPY: '¥', INR: '₹' }

  /** The digits of `magnitude` times 10 to the `power`, rounded half up as a decimal number. */
  function scaled(magnitude, power) {
    const [mantissa, exponent = 0] = String(magnitude).split('e')
    const [whole, fraction = ''] = mantissa.split('.')
    const shift = BigInt(Number(exponent) + power - fraction.length)
    const digits = BigInt(whole + fraction)
    return String(shift >= 0n ? digits * 10n ** shift : (digits + 5n * 10n ** (-shift - 1n)) / 10n ** -shift)
  }

  /** The fewest and the most digits after the point. */
  function fractionDigits({ style, currency, minimumFractionDigits: fewest, maximumFractionDigits: most }) {
    const cents = currency === 'JPY' ? 0 : 2
    const usual = { currency: [cents, cents], percent: [0, 0] }[style] ?? [0, 3]
    fewest ??= Math.min(usual[0], most ?? usual[0])
    most ??= Math.max(usual[1], fewest)
    if (!(fewest >= 0 && fewest <= most && most <= 100)) throw new RangeError('the fraction digits are out of range')
    return [Math.floor(fewest), Math.floor(most)]
  }

  function decimal(magnitude, options) {
    if (magnitude === Infinity) return '∞'
    if (Number.isNaN(magnitude)) return 'NaN'
    const [fewest, most] = fractionDigits(options)
    const digits = scaled(magnitude, options.style === 'percent' ? most + 2 : most).padStart(most + 1, '0')
    const point = digits.length - most
    const whole = digits.slice(0, point).padStart(options.minimumIntegerDigits ?? 1, '0')
    const fraction = digits.slice(point).replace(/0+$/, '').padEnd(fewest, '0')
    return (options.useGrouping === false ? whole : whole.replace(/\B(?=(\d{3})+$)/g, ',')) + (fraction && `.${fraction}`)
  }

  function format(number, options) {
    const isNegative = number < 0 || Object.is(number, -0)
    const { style, currency } = options
    const prefix = style === 'currency' ? (CURRENCIES[currency] ?? `${currency}\u00a0`) : ''
    const suffix = style === 'percent' ? '%' : ''
    return (isNegative ? '-' : '') + prefix + decimal(isNegative ? -number : number, options) + suffix
  }

  function compare(left, right, { numeric, sensitivity }) {
    return host.collate(left.normalize('NFD'), right.normalize('NFD'), Boolean(numeric), String(sensitivity))
  }

  return { format, compare }
}
