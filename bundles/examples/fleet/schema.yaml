type: map
mapping:
  images:
    type: map
    required: true
    mapping:
      regex;(^[a-z]+$): {type: str}
  deployment:
    type: map
    mapping:
      regex;(.+):
        type: map
        mapping:
          count: {type: int, required: true, range: {min: 0}}
          flavor: {type: str, required: true, pattern: "[a-z][a-z0-9.]+$"}
          image: {type: str}
          start: {type: date, format: "%Y-%m-%d"}
