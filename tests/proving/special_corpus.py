"""Statements with named functions, integrals and infinite products, as in `proving_corpus`."""

U = "((z - 1)*exp(-b*{0}) + (s - 1)*b*(exp(-c*{0}) - exp(-b*{0}))/(b - c))".format
IN_W = "((z - 1)*w + (s - 1)*b*(w^(c/b) - w)/(b - c))"
D = "sqrt((a + b - s*(z - 1))^2 + 4*a*s*(z - 1))"
GROWTH = "1 + a*(1 - z)*(exp((a - b)*h) - 1)/(a - b)"
HALVED = "product(1/(1 - s*({0} - 1)/(c*2^j)), j, {1}, inf)".format

IDENTITIES = [
    # Exponentials
    ("cosh(a + b) == cosh(a)*cosh(b) + sinh(a)*sinh(b)", ""),
    ("tanh(a*h/2) == (1 - exp(-a*h))/(1 + exp(-a*h))", ""),
    ("sin(a*h)^2 + cos(a*h)^2 == 1", ""),
    ("cos(a*h) == 1 - 2*sin(a*h/2)^2", ""),
    ("sin(a*(h + s)) == sin(a*h)*cos(a*s) + cos(a*h)*sin(a*s)", ""),
    ("diff(exp(-a*h)*sin(b*h), h) == exp(-a*h)*(b*cos(b*h) - a*sin(b*h))", ""),
    ("exp(-a*h)^(b/a)*exp(-a*h)^(c/a) == exp(-(b + c)*h)", ""),
    (f"2*exp(-{D}*h/2)*cosh({D}*h/2) == 1 + exp(-{D}*h)", ""),
    ("cosh(sqrt(a - b)*h) == cos(sqrt(b - a)*h)", "b > a"),
    (f"({GROWTH})^(-c) == ((a - b)/(a*exp((a - b)*h) - b - a*z*(exp((a - b)*h) - 1)))^c", "z <= 1"),
    # Named functions
    ("diff(erf(a*z), z) == 2*a*exp(-a^2*z^2)/sqrt(pi)", ""),
    ("gammainc(a + 1, z) == a*gammainc(a, z) + z^a*exp(-z)", ""),
    ("gammainc(n + 1, z) == factorial(n)*exp(-z)*sum(z^k/factorial(k), k, 0, n)", ""),
    ("gammainc(a, z) == exp(-z)*hyperu(1 - a, 1 - a, z)", ""),
    ("besseli(a - 1, z) - besseli(a + 1, z) == 2*a/z*besseli(a, z)", ""),
    ("besseli(n, 2*sqrt(z)) == z^(n/2)*hyper([], [n + 1], z)/factorial(n)", ""),
    ("diff(besselj(0, z), z) == -besselj(1, z)", ""),
    ("besseli(3/2, z) == sqrt(2/(pi*z))*(cosh(z) - sinh(z)/z)", ""),
    ("besselj(1/2, z) == sqrt(2/(pi*z))*sin(z)", ""),
    ("besselk(3, z) == besselk(1, z) + 4/z*besselk(2, z)", ""),
    ("diff(z*besselk(1, z), z) == -z*besselk(0, z)", ""),
    ("besseli(a, z)*besselk(a + 1, z) + besseli(a + 1, z)*besselk(a, z) == 1/z", ""),
    ("besseli(a, z) == exp(-z)*(z/2)^a/Gamma(a + 1)*hyp1f1(a + 1/2, 2*a + 1, 2*z)", ""),
    ("hyperu(a, b, z) == z^(1 - b)*hyperu(a - b + 1, 2 - b, z)", ""),
    ("hyperu(-2, b, z) == z^2 - 2*(b + 1)*z + b*(b + 1)", ""),
    # Wronskians
    (
        "hyp1f1(a, c, z)*hyp1f1(-a, 1 - c, -z)"
        " + a*z/(c*(c - 1))*hyp1f1(1 - c + a, 2 - c, z)*hyp1f1(c - a, 1 + c, -z) == 1",
        "",
    ),
    (
        "hyp2f1(a, b, c, -z)*hyp2f1(-a, -b, -c, -z) + a*b*(a - c)*(b - c)/(c^2*(1 - c^2))*z^2"
        "*hyp2f1(1 + a, 1 + b, 2 + c, -z)*hyp2f1(1 - a, 1 - b, 2 - c, -z) == 1",
        "",
    ),
    # Integrals in closed form
    ("integral(x^2*exp(-a*x), x, 0, h) == (2 - exp(-a*h)*(2 + 2*a*h + a^2*h^2))/a^3", ""),
    ("integral(exp(-a*x)*cos(b*x), x, 0, inf) == a/(a^2 + b^2)", ""),
    ("integral(exp(-a*(h - x))*cos(b*x), x, 0, h) == (a*cos(b*h) + b*sin(b*h) - a*exp(-a*h))/(a^2 + b^2)", ""),
    ("integral(x^(a + n - 1)*exp(-x/h - x), x, 0, inf) == Gamma(a + n)*(h/(1 + h))^(a + n)", ""),
    ("integral(x^(a - 1)*(1 - x)^(b - 1)*exp(-s*x), x, 0, 1) == Beta(a, b)*hyp1f1(a, a + b, -s)", ""),
    ("integral(x^(a - 1)*(1 - x)^(b - 1)*(1 + h*x)^(-c), x, 0, 1) == Beta(a, b)*hyp2f1(c, a, a + b, -h)", ""),
    ("integral(x^(a - 1)*exp(-x), x, z, inf) == gammainc(a, z)", ""),
    ("integral(exp(-x^2), x, 0, z) == sqrt(pi)*erf(z)/2", ""),
    ("integral(exp(-a*x^2), x, -inf, inf) == sqrt(pi/a)", ""),
    ("integral(hyp1f1(1, 1 + a, b*(x - 1)), x, 1, z) == (z - 1)*hyper([1, 1], [2, 1 + a], b*(z - 1))", ""),
    ("integral(h*exp(-a*x)/(1 + h*exp(-a*x)), x, 0, inf) == log(1 + h)/a", ""),
    ("integral(h*exp(-a*x)/(1 + h*exp(-a*x)), x, 0, s) == log((1 + h)/(1 + h*exp(-a*s)))/a", ""),
    ("integral(x^(a - 1)*exp(-b*x)*hyp1f1(c, s, -h*x), x, 0, inf) == Gamma(a)*b^(-a)*hyp2f1(a, c, s, -h/b)", ""),
    # Integrals left standing
    (
        f"log(exp(a*integral(1/(1 - h*{U('x')}) - 1, x, 0, inf)))"
        f" == integral(a*h*{U('r')}/(1 - h*{U('r')}), r, 0, inf)",
        "z <= 1 and s <= 1",
    ),
    (
        f"integral(h*{U('x')}/(1 - h*{U('x')}), x, 0, inf) == integral(h*{IN_W}/(1 - h*{IN_W})/(b*w), w, 0, 1)",
        "z < 1 and s < 1",
    ),
    ("integral(exp(-h*exp(-a*x))*x, x, 0, s) == integral(exp(-h*exp(-a*(s - x)))*(s - x), x, 0, s)", ""),
    (
        "integral(1/(1 + exp(-a*x) + exp(-b*x)), x, 0, s) == s - integral(1/(1 + 1/(exp(-a*x) + exp(-b*x))), x, 0, s)",
        "",
    ),
    ("diff(integral(exp(-a*x^3 + x), x, 0, z), z) == exp(-a*z^3 + z)", ""),
    ("diff(integral(exp(-a*x^3 + x), x, 0, 1), a) == -integral(x^3*exp(-a*x^3 + x), x, 0, 1)", ""),
    # Infinite products
    (f"{HALVED('z', 0)} == 1/product(1 + s*(1 - z)*2^(1 - j)/c, j, 1, inf)", "z <= 1"),
    (f"{HALVED('z', 0)}*(c - s*(z - 1)) == c*{HALVED('(z + 1)/2', 0)}", "z <= 1"),
    (f"log({HALVED('z', 0)}) == -sum(log(1 - s*(z - 1)/(c*2^j)), j, 0, inf)", "z <= 1"),
    ("product(1 + a*h^j, j, 0, inf) == (1 + a)*product(1 + a*h^j, j, 1, inf)", "h < 1"),
    # Nested sums
    (
        "sum(sum(factorial(j)/factorial(i)*a^(j - i), i, 0, j), j, 0, n - 1)"
        " == sum(factorial(j - 1)*a^(j - 1)*sum(a^(-i)/factorial(i), i, 0, j - 1), j, 1, n)",
        "",
    ),
    (
        "sum(sum(factorial(j)/factorial(i)*a^(j - i), i, 0, j), j, 0, n - 1)"
        " == sum(sum(binomial(j, i)*factorial(i)*a^i, i, 0, j), j, 0, n - 1)",
        "",
    ),
    (
        "sum(sum(factorial(j)/factorial(i)*a^(j - i), i, 0, j), j, 0, n - 1)"
        " == exp(1/a)*sum(a^j*gammainc(j + 1, 1/a), j, 0, n - 1)",
        "",
    ),
    (
        "sum(sum(factorial(j)/factorial(i)*a^(j - i), i, 0, j), j, 0, n - 1)"
        " == sum(sum(factorial(j)/factorial(i)*a^(j - i), j, i, n - 1), i, 0, n - 1)",
        "",
    ),
    (
        "sum(factorial(j)*sum(a^(j - i)/factorial(i), i, 0, j), j, 0, n - 1)"
        " == sum(binomial(n, k)*factorial(k - 1)*a^(k - 1), k, 1, n)",
        "",
    ),
]

NEAR_MISSES = [
    ("sum(sum(a^j/(i + 1), i, 0, j), j, 0, n) == sum(sum(a^j/(i + 1), j, i + 1, n), i, 0, n)", ""),
    ("sqrt(1 - cos(a)^2) == sin(a)", ""),
    ("sqrt((1 + cos(a))/2) == cos(a/2)", ""),
    ("cos(a*h/2) == -cos(a*h/2)", ""),
    ("sin(a)^2 >= sin(a)^4*2", ""),
    ("besseli(-a, z) == besseli(a, z)", ""),
    ("besselj(-n, z) == besselj(n, z)", ""),
    ("besselk(3, z) == besselk(1, z) - 4/z*besselk(2, z)", ""),
    ("integral(x^(a - 2), x, 0, 1) == 1/(a - 1)", ""),
    ("integral(exp((b - a)*x), x, 0, inf) == 1/(a - b)", ""),
    ("integral(cos(b*x), x, 0, inf) == 0", ""),
    ("integral(1/(x - a)^2, x, 0, 2*a) == -2/a", ""),
    ("integral(1/x, x, 0, 1) < inf", ""),
    ("integral(exp(x^3), x, 0, inf) < inf", ""),
    ("integral(abs(x - a), x, 0, 2*a) == 0", ""),
    ("integral((exp(-a*x) - exp(-b*x))/x, x, 0, inf) == 0", ""),
    ("integral(exp(-h*exp(-a*x))*x, x, 0, s) == integral(exp(-h*exp(-a*(s - x)))*x, x, 0, s)", ""),
    ("integral(x^(a - 1)*exp(-b*x)*hyp1f1(c, s, h*x), x, 0, inf) == Gamma(a)*b^(-a)*hyp2f1(a, c, s, h/b)", ""),
    ("product(1 + a*h^j, j, 0, inf) == (1 + a)*product(1 + a*h^j, j, 1, inf)", ""),
    ("product(2 + a/2^j, j, 0, inf) == (2 + a)*product(2 + a/2^j, j, 1, inf)", ""),
    (f"{HALVED('z', 0)} == {HALVED('z', 1)}", "z <= 1"),
]
